#include "worker/llama/cache/contents.h"

namespace drover {
namespace {

constexpr size_t kMaxCheckpoints = 8;
// A shorter prefix is prefilled about as fast as it is restored.
constexpr size_t kShortestCheckpoint = 16;
// The tokens between two turns stand closer together than this.
constexpr size_t kHeaderTokens = 5;
// A prompt whose last turn token is further from its end than this is not a plain chat prompt.
constexpr size_t kLongestHeader = 32;

}  // namespace

std::vector<size_t> CheckpointPlaces(std::span<const llama_token> prompt,
                                     std::span<const llama_token> turn_ids) {
  // The place of the last turn token before `end`, or 0.
  const auto turn_before = [&](size_t end) {
    size_t place = end > 0 ? end - 1 : 0;
    while (place > 0 && std::ranges::count(turn_ids, prompt[place]) == 0) --place;
    return place;
  };
  if (prompt.size() <= kShortestCheckpoint) return {};
  // The last token is needed for its logits, so that a repeated prompt can use the checkpoint too.
  size_t last = turn_before(prompt.size() - 1);
  // A longer text may tokenize this one's end in another way.
  if (last + kLongestHeader < prompt.size() || last == 0) last = prompt.size() - kHeaderTokens;
  std::vector<size_t> places = {turn_before(last - std::min(last, kHeaderTokens)), last};
  std::erase_if(places, [](size_t place) { return place < kShortestCheckpoint; });
  return places;
}

size_t Contents::Usable(std::span<const llama_token> wanted, bool rewinds) const {
  const size_t shared = CommonPrefix(ids, wanted.first(wanted.size() - 1));
  if (rewinds || shared == ids.size()) return shared;
  const Checkpoint* checkpoint = CheckpointUpTo(shared);
  return checkpoint != nullptr ? checkpoint->size : 0;
}

const Contents::Checkpoint* Contents::CheckpointUpTo(size_t size) const {
  const auto after = std::ranges::upper_bound(checkpoints_, size, {}, &Checkpoint::size);
  return after == checkpoints_.begin() ? nullptr : &*std::prev(after);
}

void Contents::AddCheckpoint(Snapshot state) {
  checkpoints_.push_back({ids.size(), std::make_shared<const Snapshot>(std::move(state))});
  if (checkpoints_.size() > kMaxCheckpoints) DropCheckpoint();
}

void Contents::DropCheckpoint() {
  const auto saved = [&](size_t i) {
    return checkpoints_[i].size - (i > 0 ? checkpoints_[i - 1].size : 0);
  };
  size_t least = 0;
  for (size_t i = 1; i + 1 < checkpoints_.size(); ++i) {
    if (saved(i) < saved(least)) least = i;
  }
  checkpoints_.erase(checkpoints_.begin() + static_cast<ptrdiff_t>(least));
}

size_t Contents::checkpoint_bytes() const {
  size_t bytes = 0;
  for (const Checkpoint& checkpoint : checkpoints_) bytes += checkpoint.state->size();
  return bytes;
}

void Contents::Truncate(size_t size) {
  ids.resize(size);
  std::erase_if(checkpoints_, [&](const Checkpoint& checkpoint) { return checkpoint.size > size; });
}

}  // namespace drover
