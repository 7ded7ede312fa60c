// Parsers for values with units. Each returns nullopt for invalid text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/time/time.h"

namespace drover {

std::optional<absl::Duration> ParseDuration(std::string_view text);  // "250ms", "1.5 s", "1h30m"
std::optional<uint64_t> ParseSize(std::string_view text);            // "512MiB", "1.5 GB"
std::optional<std::vector<int>> ParseCpuSet(std::string_view text);  // "0-3,6"

}  // namespace drover
