#pragma once

#include <span>
#include <string>
#include <string_view>

namespace drover {

// The name that is the fewest edits away from `typed`, ignoring letter case; empty if there are
// no names.
std::string Nearest(std::string_view typed, std::span<const std::string> names);

}  // namespace drover
