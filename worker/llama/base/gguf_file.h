#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"

namespace drover {

// Says whether `path` is missing, not GGUF, damaged or truncated, without reading its weights.
absl::Status CheckGgufFile(const std::filesystem::path& path);

// For a file that has passed that check: the bytes of its weights, the bytes of cache for each
// token, and the context that it was trained for, with spaces between.
std::string DescribeFootprint(const std::filesystem::path& path);

// Changes when the file is replaced or rewritten.
std::string FileFingerprint(const std::filesystem::path& path);

}  // namespace drover
