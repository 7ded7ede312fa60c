#include "worker/import/bpe_tokenizer.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "lib/errors/macros.h"
#include "worker/import/mapping.h"
#include "worker/llama/base/tekken.h"

namespace drover {
namespace {

using Merge = std::pair<std::string, std::string>;

// libllama's name for a byte-level pre-tokenizer.
absl::StatusOr<std::string> PreTokenizerName(const Json& tokenizer) {
  const auto words = [](std::string_view digits) {
    return absl::StrCat(R"(Split Isolated (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)",
                        digits,
                        R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+, ByteLevel)");
  };
  const std::string steps = PreTokenizerSteps(tokenizer);
  if (steps == "ByteLevel regex") return "gpt-2";
  if (steps == "Digits individual, ByteLevel regex") return "smollm";
  if (steps == words(R"(\p{N})")) return "qwen2";
  if (steps == words(R"(\p{N}{1,3})")) {
    return MemberOr(tokenizer.at("model"), "ignore_merges", false) ? "llama-bpe" : "smaug-bpe";
  }
  if (steps == absl::StrCat("Split Isolated ", Tekken::kWordPattern, ", ByteLevel"))
    return "tekken";
  return UnknownTokenizer("pre-tokenizer", steps);
}

std::vector<Merge> ReadMerges(const Json& model) {
  std::vector<Merge> merges;
  for (const Json& merge : model.at("merges")) {
    if (merge.is_array()) {
      merges.push_back(merge.get<Merge>());
    } else {
      merges.push_back(absl::StrSplit(merge.get<std::string>(), absl::MaxSplits(' ', 1)));
    }
  }
  return merges;
}

absl::Status DescribeByteLevel(const Json& tokenizer, const TokenTable& table,
                               gguf_context* metadata) {
  ASSIGN_OR_RETURN(const std::string name, PreTokenizerName(tokenizer));
  const std::string normalizer = NormalizerSteps(tokenizer);
  if (!normalizer.empty() && normalizer != "NFC") return UnknownTokenizer("normalizer", normalizer);
  if (normalizer == "NFC") gguf_set_val_bool(metadata, kNfcKey, true);
  std::vector<std::string> merges;
  std::vector<int> results;
  for (const auto& [left, right] : ReadMerges(tokenizer.at("model"))) {
    merges.push_back(absl::StrCat(left, " ", right));
    if (const auto result = table.ids.find(left + right); result != table.ids.end())
      results.push_back(result->second);
  }
  if (name == "tekken") {
    if (!std::ranges::is_sorted(results))
      return CannotImport("a Tekken tokenizer whose merges are not in the order of their ids");
    gguf_set_val_str(metadata, kTokenizerKindKey, tokenizer_kind::kTekken);
  }
  gguf_set_val_str(metadata, "tokenizer.ggml.model", "gpt2");
  gguf_set_val_str(metadata, "tokenizer.ggml.pre", name.c_str());
  SetStrings(metadata, "tokenizer.ggml.merges", merges);
  return absl::OkStatus();
}

absl::Status DescribeSentencePiece(const Json& tokenizer, const TokenTable& table,
                                   gguf_context* metadata) {
  const std::string steps =
      absl::StrCat(NormalizerSteps(tokenizer), "/", PreTokenizerSteps(tokenizer));
  const bool metaspace = steps == "/Metaspace prefixed";
  const bool adds_space = metaspace || steps == "Prepend, Replace/";
  if (!adds_space && steps != "Replace/" && steps != "/Metaspace") {
    return UnknownTokenizer("normalizer and pre-tokenizer", steps);
  }
  // libllama merges the pair whose result scores highest, so an earlier merge gets a higher score.
  const std::vector<Merge> merges = ReadMerges(tokenizer.at("model"));
  std::vector<float> scores(table.texts.size(), -1e9F);
  for (size_t rank = merges.size(); rank-- > 0;) {
    const auto result = table.ids.find(merges[rank].first + merges[rank].second);
    if (result != table.ids.end()) scores[result->second] = -static_cast<float>(rank);
  }
  gguf_set_val_str(metadata, "tokenizer.ggml.model", "llama");
  gguf_set_arr_data(metadata, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, scores.data(),
                    scores.size());
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_space_prefix", adds_space);
  if (metaspace) {
    const Json& step = *StepsOf(tokenizer.at("pre_tokenizer"), "pretokenizers")[0];
    gguf_set_val_str(metadata, kTokenizerKindKey,
                     Member(step, "prepend_scheme") == "first" ? tokenizer_kind::kMetaspaceFirst
                                                               : tokenizer_kind::kMetaspaceAlways);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DescribeBpe(const Json& tokenizer, const TokenTable& table, gguf_context* metadata) {
  const Json& model = tokenizer.at("model");
  if (const auto type = MemberOr<std::string>(model, "type", "BPE"); type != "BPE") {
    return UnknownTokenizer("model", type);
  }
  return MemberOr(model, "byte_fallback", false) ? DescribeSentencePiece(tokenizer, table, metadata)
                                                 : DescribeByteLevel(tokenizer, table, metadata);
}

}  // namespace drover
