#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "config/settings.h"

namespace drover {

// Reads a text file of up to 1 MiB, and strips its byte order mark.
absl::StatusOr<std::string> ReadConfigText(const std::filesystem::path& file);

// Reads a config file. The result still needs CompleteSettings().
absl::StatusOr<Settings> ReadConfigFile(const std::filesystem::path& file);

}  // namespace drover
