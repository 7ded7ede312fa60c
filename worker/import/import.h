// Converts a Hugging Face folder of safetensors to a GGUF file, and for a vision model to a second
// one beside it, the projector.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace drover {

using ImportProgress = std::function<void(uint64_t done_bytes, uint64_t total_bytes)>;

// Checks the quantization type, the architecture and the tokenizer without the weights, so that an
// unsupported model is rejected before a large download. Returns the type to use: `type`, or the
// architecture's default if `type` is empty.
absl::StatusOr<std::string> PlanImport(const std::filesystem::path& folder,
                                       const std::string& type);

// `type` is a quantization such as "Q8_0". Holds one tensor in memory at a time, and uses every
// CPU. `progress` starts again for each file, and for the second pass of a type below Q8_0.
absl::Status Import(const std::filesystem::path& folder, const std::string& type,
                    const std::filesystem::path& out, const ImportProgress& progress);

}  // namespace drover
