#include "worker/llama/draft/ngram_drafter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "proto/images.h"

namespace drover {
namespace {

constexpr size_t kLongMatch = 16;
// A long match is likely to continue after an edit that changes, inserts or deletes up to this many
// tokens.
constexpr size_t kSmallEdit = 3;

}  // namespace

AcceptanceRate& NgramDrafter::RateAt(size_t matched) {
  return rates_[std::bit_width(std::min(matched, kLongMatch)) - 2];
}

void NgramDrafter::Rejoin(std::span<const int32_t> ids) {
  --patience_;
  for (size_t at = lost_at_; at <= lost_at_ + kSmallEdit && at + 1 < ids.size(); ++at) {
    if (ids[at] != ids.back()) continue;
    source_ = at + 1;
    matched_ = kLongMatch / 2;
    patience_ = 0;
    return;
  }
}

// Updates the match and the n-gram index with the last token of `ids`.
void NgramDrafter::Read(std::span<const int32_t> ids) {
  const size_t size = ids.size();
  if (matched_ > 0) {
    const bool hit = ids[source_++] == ids.back();
    RateAt(matched_).Count(hit);
    if (!hit && matched_ >= kLongMatch * 3 / 4) {
      lost_at_ = source_ - 1;
      patience_ = kSmallEdit + 1;
    }
    matched_ = hit ? matched_ + 1 : 0;
  }
  if (matched_ == 0 && patience_ > 0) Rejoin(ids);
  if (size < 3) return;
  const size_t earlier = std::exchange(ends_[{ids[size - 3], ids[size - 2], ids[size - 1]}], size);
  if (matched_ > 0 || size < prompt_size_) return;
  source_ = earlier;
  while (matched_ < std::min(source_, kLongMatch) &&
         ids[source_ - 1 - matched_] == ids[size - 1 - matched_]) {
    ++matched_;
  }
}

Draft NgramDrafter::Guess(std::span<const int32_t> ids, size_t most) {
  while (read_ < ids.size()) Read(ids.first(++read_));
  Draft draft;
  for (size_t i = 0; matched_ > 0 && i < most; ++i) {
    // A draft that reaches the end of `ids` continues by repeating its own tokens.
    const size_t at = source_ + i;
    if (at < ids.size() && IsImageId(ids[at])) break;
    draft.Add(at < ids.size() ? ids[at] : draft.ids[at - ids.size()], RateAt(matched_ + i).get());
  }
  return draft;
}

}  // namespace drover
