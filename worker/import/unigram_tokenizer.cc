#include "worker/import/unigram_tokenizer.h"

#include <llama.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "lib/errors/macros.h"
#include "worker/import/mapping.h"
#include "worker/llama/base/unigram.h"

namespace drover {
namespace {

// Each version of `transformers` has converted SentencePiece's handling of spaces differently.
absl::StatusOr<const char*> UnigramKind(const Json& tokenizer) {
  const std::string steps =
      absl::StrCat(NormalizerSteps(tokenizer), "/", PreTokenizerSteps(tokenizer));
  std::string_view rest = steps;
  if (absl::ConsumePrefix(&rest, "Precompiled")) absl::ConsumePrefix(&rest, ", ");
  if (absl::ConsumeSuffix(&rest, "Metaspace prefixed split")) {
    if (rest == "/WhitespaceSplit, " || rest == "Replace ' {2,}' with ' '/WhitespaceSplit, ")
      return tokenizer_kind::kUnigramSplit;
    if (rest == "Replace ' {2,}' with ' '/") return tokenizer_kind::kUnigramCollapse;
    if (rest == "Strip right, Replace ' {2,}' with '▁'/") return tokenizer_kind::kUnigramTrim;
  }
  return UnknownTokenizer("normalizer and pre-tokenizer", steps);
}

absl::Status DescribeCharsMap(const Json& tokenizer, gguf_context* metadata) {
  constexpr size_t kMaxBase64Bytes = 16 << 20;
  for (const Json* step : StepsOf(Member(tokenizer, "normalizer"), "normalizers")) {
    const auto base64 = MemberOr<std::string>(*step, "precompiled_charsmap", "");
    if (base64.empty()) continue;
    std::string bytes;
    if (base64.size() > kMaxBase64Bytes || !absl::Base64Unescape(base64, &bytes) ||
        !CharsMap::Parse(bytes)) {
      return Failure(Reason::kModelInvalid,
                     "tokenizer.json has a precompiled_charsmap that is damaged or over 16 MiB");
    }
    gguf_set_arr_data(metadata, "tokenizer.ggml.precompiled_charsmap", GGUF_TYPE_UINT8,
                      bytes.data(), bytes.size());
    // libllama's API gives access to strings, but not to arrays.
    gguf_set_val_str(metadata, kCharsMapKey, base64.c_str());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DescribeUnigram(const Json& tokenizer, const TokenTable& table,
                             gguf_context* metadata) {
  const Json& model = tokenizer.at("model");
  const auto unknown = std::ranges::find(table.types, LLAMA_TOKEN_TYPE_UNKNOWN);
  if (MemberOr(model, "byte_fallback", false) || unknown == table.types.end())
    return CannotImport("a Unigram tokenizer with byte fallback or without an unknown token");
  if (std::ranges::max(table.texts, {}, &std::string::size).size() > Unigram::kMaxPieceBytes)
    return CannotImport(
        absl::StrCat("a Unigram token of over ", Unigram::kMaxPieceBytes, " bytes"));
  ASSIGN_OR_RETURN(const char* kind, UnigramKind(tokenizer));
  RETURN_IF_ERROR(DescribeCharsMap(tokenizer, metadata));
  std::vector<float> scores;
  for (const Json& entry : model.at("vocab")) scores.push_back(entry.at(1).get<float>());
  scores.resize(table.texts.size());
  gguf_set_val_str(metadata, "tokenizer.ggml.model", "t5");
  gguf_set_arr_data(metadata, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, scores.data(),
                    scores.size());
  gguf_set_val_u32(metadata, "tokenizer.ggml.unknown_token_id", unknown - table.types.begin());
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_space_prefix", true);
  gguf_set_val_bool(metadata, "tokenizer.ggml.remove_extra_whitespaces", true);
  gguf_set_val_str(metadata, kTokenizerKindKey, kind);
  return absl::OkStatus();
}

}  // namespace drover
