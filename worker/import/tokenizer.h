#pragma once

#include <gguf.h>

#include <filesystem>

#include "worker/import/json_file.h"

namespace drover {

// Adds the folder's tokenizer and chat template to `metadata`. Rejects a tokenizer that libllama
// would not reproduce. Throws Json::exception for a value of the wrong type.
absl::Status DescribeTokenizer(const std::filesystem::path& folder, const Json& config,
                               int vocabulary_size, gguf_context* metadata);

}  // namespace drover
