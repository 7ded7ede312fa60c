#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>

#include "daemon/chat/tools/call_reader.h"

namespace drover {

// Splits a reply's streamed text into reasoning, answer and tool calls, and removes the format's
// markers and the white space around them. The result does not depend on how the text is cut.
class ReplyParser {
 public:
  struct Options {
    ReplyStart start = ReplyStart::kMayReason;
    // A grammar makes sure that a call that starts is well formed, so it is passed on as it is
    // written. Otherwise it is held until it is whole, and is text if it does not parse.
    bool streams_calls = false;
    // A grammar shapes the answer, so a marker inside it is part of it.
    bool shaped_answer = false;
    bool continues = false;  // The prompt ends in the middle of a text.
  };

  // Without `tools`, no calls are looked for. `syntax` and `tools` must outlive the parser.
  ReplyParser(const ReplySyntax& syntax, const std::vector<Tool>& tools, Options options);

  // `text` is valid UTF-8. With `control` it is one control token, which is dropped wherever it is
  // not a marker.
  ReplyParts Push(std::string_view text, Ending ending, bool control = false);

  bool in_reasoning() const { return stage_ == Stage::kReasoning; }
  // Whether a call that was being passed on turned out not to parse.
  bool broken() const { return stage_ == Stage::kBroken; }

 private:
  enum class Stage { kStart, kReasoning, kAnswer, kCalls, kBroken };

  // Each returns true if it moved to another stage.
  bool AtStart();
  bool InReasoning();
  bool InAnswer();
  bool InCalls();
  // Waits for more text, with `size` bytes known to be reasoning. Returns false.
  bool Pause(size_t size);

  PatternMatch AnswerCloseAt(std::string_view text) const;
  PatternMatch CallAt(std::string_view text, bool at_start) const;
  bool StartsLikeCall(std::string_view text) const;
  void StartCalls(const PatternMatch& head);
  void Enter(Stage stage, size_t marker_size);
  void Emit(ReplyPart::Kind kind, size_t size);
  std::string_view rest() const { return std::string_view(buffer_).substr(at_); }
  bool last() const { return ending_ != Ending::kNotYet; }

  const ReplySyntax& syntax_;
  const std::vector<Tool>& tools_;
  Options options_;
  Stage stage_;
  Ending ending_ = Ending::kNotYet;
  ReplyParts out_;

  std::string buffer_;
  size_t at_ = 0;                                   // Where the unread text starts in `buffer_`.
  size_t dropped_ = 0;                              // How much has left the front of `buffer_`.
  std::deque<std::pair<size_t, size_t>> controls_;  // Where each starts and ends in the reply.
  std::string space_;                               // Held until text follows it.
  bool trims_ = false;                              // White space at this point is dropped.
  bool marked_ = false;                             // The reply has had a marker.
  std::array<bool, 2> written_{};  // Whether there was any reasoning, and any text.
  // Set if the unread reasoning starts with a call: how much of it has no closing marker.
  std::optional<size_t> drafted_;

  std::unique_ptr<CallReader> calls_;
  ReplyParts held_parts_;
  std::string held_text_;  // What `held_parts_` were read from.
};

}  // namespace drover
