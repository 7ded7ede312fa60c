// Values as TOML that is safe to print: on one line, with control characters escaped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace drover {

std::string TomlString(std::string_view text);
std::string TomlList(const std::vector<std::string>& list);
// `json` must be valid, and have no nulls.
std::string TomlOfJson(const std::string& json);

}  // namespace drover
