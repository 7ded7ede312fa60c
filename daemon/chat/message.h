#pragma once

#include <array>
#include <string>
#include <string_view>

namespace drover {

inline constexpr auto kRoles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool"});

struct ChatMessage {
  std::string role;  // One of kRoles, so a template may build a marker from it.
  std::string content;
};

}  // namespace drover
