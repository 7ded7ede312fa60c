#pragma once

#include "worker/import/tokenizer_json.h"

namespace drover {

// Adds the scores and settings of a Unigram tokenizer such as XLM-R's to `metadata`. Throws
// Json::exception for a value of the wrong type.
absl::Status DescribeUnigram(const Json& tokenizer, const TokenTable& table,
                             gguf_context* metadata);

}  // namespace drover
