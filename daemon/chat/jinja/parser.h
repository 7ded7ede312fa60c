#pragma once

#include <string_view>

#include "daemon/chat/jinja/node.h"

namespace drover::jinja {

// The template's statements, as a kBlock. Throws Error.
Node ParseTemplate(std::string_view source);

}  // namespace drover::jinja
