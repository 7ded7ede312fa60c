#pragma once

#include <llama.h>

#include <filesystem>

#include "absl/status/statusor.h"

namespace drover {

// The pooling in the folder's sentence-transformers files, or none if it has no such files. Rejects
// a model with further modules. Throws Json::exception for a value of the wrong type.
absl::StatusOr<enum llama_pooling_type> ReadPooling(const std::filesystem::path& folder);

}  // namespace drover
