#pragma once

#include <llama.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "worker/llama/base/own_tokenizer.h"

struct pcre2_real_code_8;

namespace drover {

// Mistral's byte-level BPE, in which the pair that makes the lowest id is merged first. libllama's
// own ends a word at each combining mark, so it cuts Hindi or Thai into many more tokens.
class Tekken final : public OwnTokenizer {
 public:
  // Matches one word. Tokens never span words.
  static constexpr std::string_view kWordPattern =
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
      R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

  // `tokens` has the bytes of each id, and "" for a control token.
  explicit Tekken(const std::vector<std::string>& tokens);

  // Throws std::exception if a word exceeds PCRE2's limits, or a byte has no token.
  void Encode(std::string_view text, std::vector<llama_token>& ids) const override;

 private:
  void AddWord(std::string_view word, std::vector<llama_token>& ids) const;

  absl::flat_hash_map<std::string, llama_token> ids_;
  std::shared_ptr<pcre2_real_code_8> pattern_;
};

}  // namespace drover
