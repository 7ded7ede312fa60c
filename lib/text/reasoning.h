#pragma once

#include <string>
#include <string_view>

namespace drover {

// The length of the prefix of `text` that is safe to emit: it excludes `marker`, a partial `marker`
// at the end, and the whitespace before either.
size_t SafeBefore(std::string_view text, std::string_view marker);

// Splits a reply into the reasoning that it may start with, and its answer. The markers and the
// white space around them belong to neither. The daemon and the worker both use it, and so agree on
// where the answer starts.
class ReasoningSplitter {
 public:
  enum Phase {
    kUndecided,  // The text so far may be the start of the opening marker.
    kReasoning,
    kClosed,  // Only whitespace has followed the closing marker.
    kAnswer,
  };
  struct Parts {
    std::string reasoning;
    std::string answer;
  };

  // `open` and `close` are the markers, such as <think> and </think>. If `close` is empty, the
  // whole reply is the answer. `opened` means that the prompt ends inside the reasoning block.
  ReasoningSplitter(std::string open, std::string close, bool opened);

  // Takes one token's text, and returns the text whose part is now certain. With `last`, nothing is
  // held back.
  Parts Push(std::string_view text, bool last = false);

  Phase phase() const { return phase_; }
  size_t held() const { return held_.size(); }
  // The number of tokens inside the reasoning block, excluding those that opened and closed it.
  int tokens() const { return tokens_; }

 private:
  std::string open_;
  std::string close_;
  Phase phase_;
  std::string held_;
  bool any_reasoning_ = false;
  int tokens_ = 0;
};

}  // namespace drover
