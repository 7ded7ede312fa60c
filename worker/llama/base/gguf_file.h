#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "drover/wire/v1/one_off.pb.h"
#include "proto/wire.h"

namespace drover {

// Returns an error if `path` is missing, not GGUF, damaged or truncated. Does not read the weights.
absl::Status CheckGgufFile(const std::filesystem::path& path);

// Estimates a model's memory: its weights, and the KV cache bytes for each token. The file must
// have passed CheckGgufFile().
wire::Footprint FootprintOf(const std::filesystem::path& path);

// Returns a string that changes when the file is replaced or rewritten.
std::string FileFingerprint(const std::filesystem::path& path);

}  // namespace drover
