#pragma once

#include <array>
#include <span>
#include <unordered_map>

#include "worker/llama/draft/draft.h"

namespace drover {

// Guesses that a reply which has begun to repeat its prompt, or itself, will go on so.
//
// It scores the guess that it would have made for every token of the reply, drafted or not. So its
// counts cost no decode, and are a function of the ids.
class NgramDrafter {
 public:
  explicit NgramDrafter(size_t prompt_size) : prompt_size_(prompt_size) {}

  // `ids` is the prompt and the reply, and has only grown since the last call.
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
  HitRate& RateAt(size_t matched);

  size_t prompt_size_;
  size_t read_ = 0;
  // For each run of three ids, where it last ended.
  std::unordered_map<Run, uint32_t, RunHash> ends_;
  // The last `matched_` ids also come just before `source_`, but for small edits.
  size_t source_ = 0;
  size_t matched_ = 0;
  // Where a long match broke, and for how many more ids it may be taken up again.
  size_t lost_at_ = 0;
  size_t patience_ = 0;
  // For matches of 3, 4 to 7, 8 to 15, and more ids.
  std::array<HitRate, 4> rates_ = {HitRate(0.4), HitRate(0.7), HitRate(0.85), HitRate(0.93)};
};

}  // namespace drover
