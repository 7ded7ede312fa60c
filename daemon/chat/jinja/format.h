// Python's two ways to fill a format string.
#pragma once

#include "daemon/chat/jinja/value.h"

namespace drover::jinja {

// `format % values`.
Text PercentFormat(const Text& format, const Value& values);

// `format.format(...)`.
Text BraceFormat(const Text& format, const Arguments& arguments);

}  // namespace drover::jinja
