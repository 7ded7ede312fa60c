// Values with units. Each parser returns nullopt for invalid text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"

namespace drover {

std::optional<absl::Duration> ParseDuration(std::string_view text);  // "250ms", "1.5 s", "1h30m"
std::optional<uint64_t> ParseSize(std::string_view text);            // "512MiB", "1.5 GB"
std::optional<std::vector<int>> ParseCpuSet(std::string_view text);  // "0-3,6"

// The text that ParseSize() reads back as exactly `bytes`, in the largest unit that allows it.
std::string ExactSize(uint64_t bytes);

}  // namespace drover
