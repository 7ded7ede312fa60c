#include "daemon/pool/placement.h"

#include <algorithm>

namespace drover {
namespace {

size_t CommonPrefix(std::span<const int32_t> a, std::span<const int32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

void RecentPrompts::Add(std::span<const int32_t> prompt, size_t slots) {
  // A conversation's next turn takes over its slot.
  std::erase_if(prompts_, [&](const auto& old) { return CommonPrefix(old, prompt) == old.size(); });
  prompts_.emplace_back(prompt.begin(), prompt.end());
  if (prompts_.size() > slots) prompts_.pop_front();
}

size_t RecentPrompts::LongestPrefix(std::span<const int32_t> prompt) const {
  size_t longest = 0;
  for (const auto& old : prompts_) longest = std::max(longest, CommonPrefix(old, prompt));
  return longest;
}

size_t ChooseWorker(std::span<const Candidate> candidates) {
  const auto cost = [](const Candidate& worker) {
    return worker.running * kTokensPerRunningRequest - static_cast<int64_t>(worker.cached_tokens);
  };
  return std::ranges::min_element(candidates, {}, cost) - candidates.begin();
}

}  // namespace drover
