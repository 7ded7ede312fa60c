#include "worker/llama/cache/contents.h"

namespace drover {
namespace {

constexpr size_t kMaxRewindPoints = 8;
// A shorter prefix is prefilled about as fast as it is restored.
constexpr size_t kShortestRewindPoint = 16;
// The tokens between two turns stand closer together than this.
constexpr size_t kHeaderTokens = 5;
// A prompt whose last turn token is further from its end than this is not a plain chat prompt.
constexpr size_t kLongestHeader = 32;

}  // namespace

std::vector<size_t> RewindPointPlaces(std::span<const llama_token> prompt,
                                      std::span<const llama_token> turn_ids) {
  // The place of the last turn token before `end`, or 0.
  const auto turn_before = [&](size_t end) {
    size_t place = end > 0 ? end - 1 : 0;
    while (place > 0 && std::ranges::count(turn_ids, prompt[place]) == 0) --place;
    return place;
  };
  if (prompt.size() <= kShortestRewindPoint) return {};
  // The last token is needed for its logits, so that a repeated prompt can use the rewind point
  // too.
  size_t last = turn_before(prompt.size() - 1);
  // A longer text may tokenize this one's end in another way.
  if (last + kLongestHeader < prompt.size() || last == 0) last = prompt.size() - kHeaderTokens;
  std::vector<size_t> places = {turn_before(last - std::min(last, kHeaderTokens)), last};
  places.push_back(prompt.rend() - std::find_if(prompt.rbegin(), prompt.rend(), IsImageId));
  for (size_t& place : places) place = WithoutPartialRun(prompt.first(place));
  std::erase_if(places, [](size_t place) { return place < kShortestRewindPoint; });
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  return places;
}

size_t Contents::Usable(std::span<const llama_token> wanted, bool rewinds) const {
  const size_t shared = CommonPrefix(ids, wanted.first(wanted.size() - 1));
  if (rewinds || shared == ids.size()) return shared;
  const RewindPoint* rewind_point = RewindPointUpTo(shared);
  return rewind_point != nullptr ? rewind_point->size : 0;
}

const Contents::RewindPoint* Contents::RewindPointUpTo(size_t size) const {
  const auto after = std::ranges::upper_bound(rewind_points_, size, {}, &RewindPoint::size);
  return after == rewind_points_.begin() ? nullptr : &*std::prev(after);
}

void Contents::AddRewindPoint(size_t size, Snapshot state) {
  rewind_points_.push_back({size, std::make_shared<const Snapshot>(std::move(state))});
  if (rewind_points_.size() > kMaxRewindPoints) DropRewindPoint();
}

void Contents::DropRewindPoint() {
  const auto spared = [&](size_t i) {
    return rewind_points_[i].size - (i > 0 ? rewind_points_[i - 1].size : 0);
  };
  size_t least = 0;
  for (size_t i = 1; i + 1 < rewind_points_.size(); ++i) {
    if (spared(i) < spared(least)) least = i;
  }
  rewind_points_.erase(rewind_points_.begin() + static_cast<ptrdiff_t>(least));
}

size_t Contents::rewind_point_bytes() const {
  size_t bytes = 0;
  for (const RewindPoint& rewind_point : rewind_points_) bytes += rewind_point.state->size();
  return bytes;
}

void Contents::Truncate(size_t size) {
  ids.resize(size);
  saved = std::min(saved, size);
  std::erase_if(rewind_points_,
                [&](const RewindPoint& rewind_point) { return rewind_point.size > size; });
}

}  // namespace drover
