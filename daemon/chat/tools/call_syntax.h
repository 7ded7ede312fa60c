#pragma once

#include <optional>

#include "daemon/chat/tools/tool.h"

namespace drover {

struct ParsedCall {
  std::string name;
  std::string arguments;  // A JSON object.
};

// Reads the calls that `text` starts with, after the format's opener and up to its closer, if it
// has one. On success moves `text` past them; otherwise returns none.
std::vector<ParsedCall> ReadCalls(std::string_view& text, ToolFormat format,
                                  const std::vector<Tool>& tools);

}  // namespace drover
