#pragma once

#include <array>
#include <span>
#include <unordered_map>

#include "worker/llama/draft/draft.h"

namespace drover {

// Drafts tokens by n-gram lookup (prompt lookup decoding): a reply that has begun to repeat its
// prompt, or itself, is likely to continue the repeat. There is one drafter for each sequence.
//
// Acceptance rates come from checking the guess for every token of the reply, whether or not it was
// drafted. So they cost no decoding, and depend only on the token ids.
class NgramDrafter {
 public:
  explicit NgramDrafter(size_t prompt_size) : prompt_size_(prompt_size) {}

  // Returns up to `most` tokens. `ids` is the prompt and the reply, and may only have grown since
  // the last call.
  Draft Guess(std::span<const int32_t> ids, size_t most);

 private:
  using Run = std::array<int32_t, 3>;
  struct RunHash {
    size_t operator()(const Run& run) const noexcept {
      return (run[0] * size_t{1'000'003} + run[1]) * 1'000'003 + run[2];
    }
  };

  void Read(std::span<const int32_t> ids);
  void Rejoin(std::span<const int32_t> ids);
  AcceptanceRate& RateAt(size_t matched);

  size_t prompt_size_;
  size_t read_ = 0;
  // For each 3-gram, the position just after its latest occurrence.
  std::unordered_map<Run, uint32_t, RunHash> ends_;
  // The current match: the last `matched_` tokens also occur just before position `source_`, apart
  // from small edits.
  size_t source_ = 0;
  size_t matched_ = 0;
  // Where a long match broke off, and for how many more tokens Rejoin() tries to resume it.
  size_t lost_at_ = 0;
  size_t patience_ = 0;
  // Acceptance rates for matches of 3, 4 to 7, 8 to 15, and 16 or more tokens.
  std::array<AcceptanceRate, 4> rates_ = {AcceptanceRate(0.4), AcceptanceRate(0.7),
                                          AcceptanceRate(0.85), AcceptanceRate(0.93)};
};

}  // namespace drover
