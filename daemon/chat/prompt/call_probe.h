#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/chat/tools/tool.h"

namespace drover {

// The text of an assistant's turn that calls the probe tool once for each of the arguments, from
// where its calls start.
using RenderCalls = std::function<std::string(const std::vector<OrderedJson>& arguments)>;

// Adds the patterns of tool calls to `format`. Returns false if they do not read the template's own
// calls back.
bool LearnCallFormat(const RenderCalls& render, bool parallel, v1::ReplyFormat& format);

}  // namespace drover
