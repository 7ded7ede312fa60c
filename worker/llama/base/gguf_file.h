#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "drover/wire/v1/one_off.pb.h"
#include "proto/wire.h"

namespace drover {

// Says whether `path` is missing, not GGUF, damaged or truncated, without reading its weights.
absl::Status CheckGgufFile(const std::filesystem::path& path);

// The memory that a model needs. Its file must have passed CheckGgufFile().
wire::Footprint FootprintOf(const std::filesystem::path& path);

// Changes when the file is replaced or rewritten.
std::string FileFingerprint(const std::filesystem::path& path);

}  // namespace drover
