#pragma once

#include <span>

#include "daemon/chat/jinja/text.h"
#include "daemon/chat/tools/tool.h"

namespace drover {

// Writes calls as a model with this format would. Only the format's own text is trusted.
jinja::Text WriteCalls(const v1::ReplyFormat& format, std::span<const PastCall> calls);

// JSON with a space after each comma and colon, as Python writes it, and as models have seen it.
std::string SpacedJson(const OrderedJson& value);

}  // namespace drover
