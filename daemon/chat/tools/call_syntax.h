#pragma once

#include <optional>

#include "daemon/chat/tools/tool.h"

namespace drover {

struct ParsedCall {
  std::string name;
  std::string arguments;  // A JSON object.
};

// Parses the tool calls at the start of `text`, which begins just after the format's opener. Reads
// through the closer, if the format has one. On success advances `text`, and otherwise returns no
// calls.
std::vector<ParsedCall> ReadCalls(std::string_view& text, ToolFormat format,
                                  const std::vector<Tool>& tools);

}  // namespace drover
