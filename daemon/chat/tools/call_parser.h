#pragma once

#include <variant>

#include "daemon/chat/tools/call_syntax.h"

namespace drover {

// Takes tool calls out of a reply's text. A call is held until it is whole, because what looks like
// one and does not parse is text after all. White space around calls is dropped.
class CallParser {
 public:
  using Parts = std::vector<std::variant<std::string, ParsedCall>>;

  CallParser(ToolFormat format, std::vector<Tool> tools)
      : format_(format), tools_(std::move(tools)) {}

  // `text` is valid UTF-8. With `last`, nothing is held back.
  Parts Push(std::string_view text, bool last);

 private:
  // Each returns true if it took something from `rest`, and false if it must wait for more.
  bool TakeText(std::string_view& rest, bool last, Parts& parts);
  bool TakeCall(std::string_view& rest, bool last, Parts& parts);
  bool TakeLlamaCalls(std::string_view& rest, bool last, Parts& parts);

  ToolFormat format_;
  std::vector<Tool> tools_;
  std::string held_;
  bool in_call_ = false;  // held_ starts with white space and the opener.
  bool after_call_ = false;
  size_t searched_ = 0;  // How much of the call is known to hold no closer that ends it.
};

}  // namespace drover
