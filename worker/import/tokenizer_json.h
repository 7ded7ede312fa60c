// Reads the parts of tokenizer.json that all kinds of tokenizer share. Each function throws
// Json::exception for a value of the wrong type.
#pragma once

#include <gguf.h>

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "worker/import/json_file.h"

namespace drover {

absl::Status UnknownTokenizer(std::string_view part, std::string_view found);

// The steps of a normalizer, pre-tokenizer or post-processor. A sequence has them under `list_key`.
std::vector<const Json*> StepsOf(const Json& part, std::string_view list_key);

// Short descriptions of the steps, for comparison with the known ones.
std::string NormalizerSteps(const Json& tokenizer);
std::string PreTokenizerSteps(const Json& tokenizer);

// Has an entry for each row of the embedding matrix. Rows without a token get a placeholder.
struct TokenTable {
  void Describe(gguf_context* metadata) const;

  std::vector<std::string> texts;
  std::vector<int32_t> types;
  std::unordered_map<std::string, int> ids;
};

absl::StatusOr<TokenTable> ReadTokens(const Json& tokenizer, int size);

// The special tokens that the post-processor puts around a text, and between a pair.
struct Wrapping {
  std::vector<int> before;
  std::vector<int> between;
  std::vector<int> after;
  bool second_has_type = false;  // The second text of a pair has token type 1.
};

absl::StatusOr<Wrapping> ReadWrapping(const Json& tokenizer, const TokenTable& table);

}  // namespace drover
