#pragma once

#include <variant>

#include "daemon/chat/tools/call_syntax.h"

namespace drover {

// Extracts tool calls from a reply's streamed text. A call is buffered until it is complete,
// because text that looks like a call but does not parse must be returned as text. White space
// around calls is dropped.
class CallParser {
 public:
  using Parts = std::vector<std::variant<std::string, ParsedCall>>;

  CallParser(ToolFormat format, std::vector<Tool> tools)
      : format_(format), tools_(std::move(tools)) {}

  // `text` is valid UTF-8. With `last`, nothing is held back.
  Parts Push(std::string_view text, bool last);

 private:
  // Each returns true if it consumed part of `rest`, and false if it must wait for more text.
  bool TakeText(std::string_view& rest, bool last, Parts& parts);
  bool TakeCall(std::string_view& rest, bool last, Parts& parts);
  bool TakeLlamaCalls(std::string_view& rest, bool last, Parts& parts);

  ToolFormat format_;
  std::vector<Tool> tools_;
  std::string held_;
  bool in_call_ = false;  // held_ starts with white space and the opener.
  bool after_call_ = false;
  size_t searched_ = 0;  // Bytes of the call already searched in vain for the closer that ends it.
};

}  // namespace drover
