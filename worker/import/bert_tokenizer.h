#pragma once

#include <gguf.h>
#include <filesystem>
#include "absl/status/status.h"

namespace drover {

// Adds the folder's WordPiece tokenizer to `metadata`, from tokenizer.json or else vocab.txt.
// Throws Json::exception for a value of the wrong type.
absl::Status DescribeBertTokenizer(const std::filesystem::path& folder, int vocabulary_size,
                                   gguf_context* metadata);

}  // namespace drover
