// Adds a folder's tokenizer to a GGUF's metadata. Both functions reject a tokenizer that the worker
// would not reproduce, and throw Json::exception for a value of the wrong type.
#pragma once

#include <gguf.h>

#include <filesystem>

#include "worker/import/json_file.h"

namespace drover {

// Also adds the chat template. If the model `embeds`, keeps the token that ends each input.
absl::Status DescribeDecoderTokenizer(const std::filesystem::path& folder, const Json& config,
                                      int vocabulary_size, bool embeds, gguf_context* metadata);

// Returns whether the second text of a pair has token type 1. Only a model that `classifies` is
// given pairs.
absl::StatusOr<bool> DescribeEncoderTokenizer(const std::filesystem::path& folder,
                                              int vocabulary_size, bool classifies,
                                              gguf_context* metadata);

}  // namespace drover
