#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>
#include "absl/time/time.h"

namespace drover {

// An estimate of what a worker has cached for a model: the last prompts that it was given. A wrong
// estimate costs only time.
class RecentPrompts {
 public:
  void Add(std::span<const int32_t> prompt, size_t most);
  size_t LongestPrefix(std::span<const int32_t> prompt) const;
  void Clear() { prompts_.clear(); }

 private:
  std::deque<std::vector<int32_t>> prompts_;
};

// A worker that could take a request now.
struct Candidate {
  size_t cached_tokens = 0;
  int running = 0;
  absl::Duration pace;  // Zero until it is measured.
};

// The time that a worker takes for each token of a model, over all the replies that it runs.
class TimePerToken {
 public:
  // One reply got `tokens` more after `gap`, while the worker ran `running` of them.
  void Add(absl::Duration gap, int tokens, int running);
  absl::Duration get() const { return tokens_ < 8 ? absl::ZeroDuration() : time_ / tokens_; }

 private:
  // Both fade, so that they follow a device that throttles.
  absl::Duration time_;
  double tokens_ = 0;
};

// Sharing a worker with one more request costs about as much as reading this many tokens.
inline constexpr int64_t kTokensPerRunningRequest = 128;

// The index of the cheapest of `candidates`, which must not be empty.
// A worker's cost is its tokens to read and to wait for, times its pace.
size_t ChooseWorker(std::span<const Candidate> candidates, size_t prompt_tokens);

}  // namespace drover
