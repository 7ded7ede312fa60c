#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/chat/tools/text_pattern.h"
#include "drover/v1/generation.pb.h"

namespace drover {

// The format for models whose template writes no tool calls. It is that of Hermes and Qwen.
v1::ReplyFormat GenericCallFormat();

// Fails if a pattern lacks a placeholder that it needs, or has one out of place.
absl::Status CheckReplyFormat(const v1::ReplyFormat& format);

// Where in its reply the model is when the prompt ends.
enum class ReplyStart { kMayReason, kInReasoning, kAfterReasoning, kInAnswer };

// A reply format, taken apart for the parser and the grammar. Each list of patterns has the
// format's own first, and then the variants that models also write.
struct ReplySyntax {
  // One way to start the first call.
  struct Opening {
    std::string pattern;
    // It could be ordinary text, so it counts only at the start of the answer, and before the name
    // of a tool.
    bool anchored = false;
    std::string trigger;  // Unless it is anchored: the text that commits the model to a call.
  };
  // An argument's pattern, cut at its placeholders.
  struct Pair {
    std::string before_key;
    std::string before_value;
    std::string after_value;
  };

  explicit ReplySyntax(const v1::ReplyFormat& described);

  PatternMatch Match(std::string_view pattern, std::string_view text, bool last) const {
    return MatchPattern(pattern, text, last, format.header_tags());
  }
  bool has_pairs() const { return !format.argument().empty(); }
  bool has_raw_text() const { return !format.text_argument().empty(); }
  bool has_headers() const;

  v1::ReplyFormat format;
  std::vector<std::string> answer_opens;
  // Tags that start what follows the reasoning, and so end it even if it is not closed.
  std::vector<std::string> reasoning_exits;
  std::vector<Opening> openings;
  std::vector<std::string> heads;  // A call, up to its arguments.
  std::vector<std::string> separators;
  std::vector<std::string> closers;  // With each shorter start that ends before a tag.
  Pair value_pair;
  Pair text_pair;
};

}  // namespace drover
