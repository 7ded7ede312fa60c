#pragma once

#include "worker/import/tokenizer_json.h"

namespace drover {

// Adds the merges and settings of a byte-level or SentencePiece BPE tokenizer to `metadata`. Throws
// Json::exception for a value of the wrong type.
absl::Status DescribeBpe(const Json& tokenizer, const TokenTable& table, gguf_context* metadata);

}  // namespace drover
