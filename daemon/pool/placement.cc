#include "daemon/pool/placement.h"
#include "proto/checkpoints.h"

#include <algorithm>

namespace drover {
namespace {

// Identical devices differ by this much from moment to moment, so smaller differences are ignored.
constexpr double kNoiseRatio = 1.5;
constexpr absl::Duration kNoisePace = absl::Milliseconds(2);

}  // namespace

void RecentPrompts::Add(const std::string& scope, std::span<const int32_t> prompt, size_t most) {
  // Drop prompts that the new one extends: a conversation's next turn reuses its slot.
  std::erase_if(prompts_, [&](const Prompt& old) {
    return old.scope == scope && CommonPrefix(old.ids, prompt) == old.ids.size();
  });
  prompts_.push_back({scope, {prompt.begin(), prompt.end()}});
  if (prompts_.size() > most) prompts_.pop_front();
}

size_t RecentPrompts::LongestPrefix(const std::string& scope,
                                    std::span<const int32_t> prompt) const {
  size_t longest = 0;
  for (const Prompt& old : prompts_) {
    if (old.scope == scope) longest = std::max(longest, CommonPrefix(old.ids, prompt));
  }
  return longest;
}

void TimePerToken::Add(absl::Duration gap, int tokens, int running) {
  constexpr double kKept = 0.98;
  time_ = time_ * kKept + gap / std::max(running, 1);
  tokens_ = tokens_ * kKept + tokens;
}

size_t ChooseWorker(std::span<const Candidate> candidates, size_t prompt_tokens) {
  absl::Duration fastest = absl::InfiniteDuration();
  for (const Candidate& worker : candidates) {
    if (worker.time_per_token > absl::ZeroDuration())
      fastest = std::min(fastest, std::max(worker.time_per_token, kNoisePace));
  }
  const auto cost = [&](const Candidate& worker) {
    // An unmeasured worker counts as the fastest, so that it gets requests and is measured.
    const double slowness = absl::FDivDuration(worker.time_per_token, fastest);
    const int64_t tokens =
        (worker.running + 1) * kTokensPerRunningRequest +
        static_cast<int64_t>(std::max(prompt_tokens, worker.cached_tokens) - worker.cached_tokens);
    return static_cast<double>(tokens) * (slowness < kNoiseRatio ? 1 : slowness);
  };
  return std::ranges::min_element(candidates, {}, cost) - candidates.begin();
}

}  // namespace drover
