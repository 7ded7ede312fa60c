#pragma once

#include <string>
#include <string_view>

namespace drover {

// Follows whether a reply is inside the reasoning block that it may start with.
class ReasoningTracker {
 public:
  // `open` and `close` are the markers, such as <think> and </think>. If `close` is empty, the
  // reply has no reasoning. `opened` means that the prompt ends inside the reasoning block.
  ReasoningTracker(std::string open, std::string close, bool opened);

  // Takes one token's text.
  void Push(std::string_view text);

  bool in_reasoning() const { return phase_ == Phase::kReasoning; }
  // The number of tokens inside the reasoning block, excluding those that opened and closed it.
  int tokens() const { return tokens_; }

 private:
  enum class Phase { kUndecided, kReasoning, kAnswer };

  std::string open_;
  std::string close_;
  Phase phase_;
  std::string held_;  // What may be the start of the next marker.
  int tokens_ = 0;
};

}  // namespace drover
