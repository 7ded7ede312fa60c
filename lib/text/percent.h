#pragma once

#include <string>
#include <string_view>

namespace drover {

// Decodes a URL's %XX escapes. A % that starts none is kept.
std::string PercentDecoded(std::string_view text);

}  // namespace drover
