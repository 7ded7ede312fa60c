#pragma once

#include <gguf.h>
#include <filesystem>
#include "worker/import/json_file.h"

namespace drover {

// Adds the folder's WordPiece tokenizer to `metadata`, from tokenizer.json or else vocab.txt.
// `tokenizer` and `settings` are tokenizer.json and tokenizer_config.json, or null. Throws
// Json::exception for a value of the wrong type.
absl::Status DescribeWordPiece(const std::filesystem::path& folder, const Json& tokenizer,
                               const Json& settings, int vocabulary_size, gguf_context* metadata);

}  // namespace drover
