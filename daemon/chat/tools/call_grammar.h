#pragma once

#include "daemon/chat/grammar/grammar.h"
#include "daemon/chat/tools/tool.h"

namespace drover {

// An expression for a call of one of `tools`, or with `parallel`, for up to 16 calls.
absl::StatusOr<std::string> AddCallGrammar(Grammar& grammar, ToolFormat format,
                                           const std::vector<Tool>& tools, bool parallel);

}  // namespace drover
