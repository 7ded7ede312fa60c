#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/status.h"

namespace drover {

// Returns an error if `path` is missing, not GGUF, damaged or truncated. Does not read the weights.
absl::Status CheckGgufFile(const std::filesystem::path& path);

// The files of the model at `path`: that one, or if it is NAME-00001-of-0000N.gguf, all N parts.
std::vector<std::filesystem::path> PartsOfModel(const std::filesystem::path& path);

}  // namespace drover
