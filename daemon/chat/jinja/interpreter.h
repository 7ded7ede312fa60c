#pragma once

#include "absl/time/time.h"
#include "daemon/chat/jinja/node.h"

namespace drover::jinja {

// Runs a parsed template. Throws Error.
Text Interpret(const Node& root, const Entries& variables, absl::Time now);

}  // namespace drover::jinja
