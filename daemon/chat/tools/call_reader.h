#pragma once

#include <vector>

#include "daemon/chat/grammar/property.h"
#include "daemon/chat/tools/literal_reader.h"
#include "daemon/chat/tools/reply_syntax.h"
#include "daemon/chat/tools/tool.h"

namespace drover {

// A piece of a parsed reply. A call is a kCallStart with its name, pieces of its arguments as JSON,
// and a kCallEnd unless it was cut off.
struct ReplyPart {
  enum Kind { kReasoning, kText, kCallStart, kArguments, kCallEnd };

  Kind kind;
  std::string text;
};
using ReplyParts = std::vector<ReplyPart>;

// What follows a piece of a reply's text.
enum class Ending {
  kNotYet,
  kEnded,  // The model ended its turn.
  kCut,    // A limit ended the reply.
};

// Reads a run of tool calls, from the first one's arguments to the text that closes the last.
class CallReader {
 public:
  using Result = LiteralReader::Result;

  // `syntax` and `tools` must outlive the reader.
  CallReader(const ReplySyntax& syntax, const std::vector<Tool>& tools, std::string_view name,
             ReplyParts& out);

  // Consumes as much of `text` as it can decide on. With kCut, the result is never kMore.
  Result Read(std::string_view& text, Ending ending, ReplyParts& out);

 private:
  enum class Stage {
    kObject,      // Before arguments that are one object.
    kLiteral,     // In that object, or in one argument's value.
    kUntyped,     // In a value that is unquoted text or a literal; it is not yet known which.
    kText,        // In a value that is unquoted text.
    kAfterValue,  // Before the marker that ends an argument.
    kBetween,     // Before another argument, another call, or the end of the calls.
    kClosed,
  };

  // Each returns kDone if it moved to another stage.
  Result Step(std::string_view& text, bool last, ReplyParts& out);
  Result Literal(std::string_view& text, ReplyParts& out);
  Result Unquoted(std::string_view& text, ReplyParts& out);
  Result Between(std::string_view& text, bool last, ReplyParts& out);
  Result NextArgument(std::string_view& text, bool last, ReplyParts& out);
  void StartCall(std::string_view name, ReplyParts& out);
  void EndCall(ReplyParts& out);

  const ReplySyntax& syntax_;
  const std::vector<Tool>& tools_;
  const Tool* tool_ = nullptr;  // Null if the call's tool was not offered.
  Stage stage_ = Stage::kClosed;
  bool in_call_ = false;
  bool has_arguments_ = false;
  LiteralReader literal_{""};
  const Schema any_;
  PropertySchema property_{any_, ""};  // Of the current argument.
  std::string untyped_;
};

}  // namespace drover
