#pragma once

#include <string>
#include <string_view>

namespace drover {

// How much of `text` is sure to come before `marker` and the white space that leads up to it.
size_t SafeBefore(std::string_view text, std::string_view marker);

// Splits a reply into the reasoning that it may start with, and its answer. The markers and the
// white space around them belong to neither. The daemon and the worker both use it, and so agree on
// where the answer starts.
class ReasoningSplitter {
 public:
  enum Phase {
    kUndecided,  // All so far may be the start of the opener.
    kReasoning,
    kClosed,  // Only white space has followed the closer.
    kAnswer,
  };
  struct Parts {
    std::string reasoning;
    std::string answer;
  };

  // With no `close`, everything is answer. `opened` if the prompt ends inside the block.
  ReasoningSplitter(std::string open, std::string close, bool opened);

  // One token's text. With `last`, nothing is held back.
  Parts Push(std::string_view text, bool last = false);

  Phase phase() const { return phase_; }
  size_t held() const { return held_.size(); }
  // Those inside the block, without the ones that opened and closed it.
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
