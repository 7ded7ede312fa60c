#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "config/settings.h"

namespace drover {

// Reads a config file. The result still needs CompleteSettings().
absl::StatusOr<Settings> ReadConfigFile(const std::filesystem::path& file);

}  // namespace drover
