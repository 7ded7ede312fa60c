#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>
#include "absl/time/time.h"

namespace drover {

// An estimate of a worker's prefix cache for one model: the last prompts sent to it. A wrong
// estimate only costs prefill time.
class RecentPrompts {
 public:
  // `scope` is as in wire::Generate.
  void Add(const std::string& scope, std::span<const int32_t> prompt, size_t most);
  size_t LongestPrefix(const std::string& scope, std::span<const int32_t> prompt) const;
  void Clear() { prompts_.clear(); }

 private:
  struct Prompt {
    std::string scope;
    std::vector<int32_t> ids;
  };

  std::deque<Prompt> prompts_;
};

// A worker that could take a request now.
struct Candidate {
  size_t cached_tokens = 0;
  int running = 0;
  absl::Duration time_per_token;  // Zero until it is measured.
};

// Measures a worker's time per generated token for one model, across all replies in its batch.
class TimePerToken {
 public:
  // Records that one reply got `tokens` more tokens after `gap`, with `running` requests on the
  // worker.
  void Add(absl::Duration gap, int tokens, int running);
  absl::Duration get() const { return tokens_ < 8 ? absl::ZeroDuration() : time_ / tokens_; }

 private:
  // Both sums decay exponentially, so that the estimate follows a device that throttles.
  absl::Duration time_;
  double tokens_ = 0;
};

// Sharing a worker with one more request costs about as much as prefilling this many tokens.
inline constexpr int64_t kTokensPerRunningRequest = 128;

// Returns the index of the cheapest of `candidates`, which must not be empty. The cost is the
// uncached prompt tokens plus kTokensPerRunningRequest for each request, scaled by how much slower
// the worker is than the fastest.
size_t ChooseWorker(std::span<const Candidate> candidates, size_t prompt_tokens);

}  // namespace drover
