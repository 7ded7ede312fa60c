#include "worker/import/bert_tokenizer.h"

#include <map>
#include <set>
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/mapping.h"
#include "worker/llama/base/library.h"

namespace drover {
namespace {

struct WordList {
  std::map<int64_t, std::string> words;
  bool lower_case = true;
  Json strip_accents;  // Null means the same as `lower_case`.
};

absl::StatusOr<WordList> ReadWordList(const std::filesystem::path& folder, const Json& tokenizer,
                                      const Json& settings) {
  WordList list;
  if (!tokenizer.is_null()) {
    const Json& model = tokenizer.at("model");
    const Json& normalizer = Member(tokenizer, "normalizer");
    if (Member(model, "continuing_subword_prefix") != "##" ||
        Member(normalizer, "type") != "BertNormalizer") {
      return CannotImport("an encoder whose tokenizer is not plain WordPiece, BPE or Unigram");
    }
    for (const auto& [word, id] : model.at("vocab").items()) list.words[id.get<int64_t>()] = word;
    list.lower_case = MemberOr(normalizer, "lowercase", true);
    list.strip_accents = Member(normalizer, "strip_accents");
  } else if (std::error_code error; !std::filesystem::exists(folder / "vocab.txt", error)) {
    return Failure(Reason::kModelInvalid,
                   "the model has neither tokenizer.json nor vocab.txt; write tokenizer.json with "
                   "AutoTokenizer's save_pretrained(), and name that folder");
  } else {
    ASSIGN_OR_RETURN(const std::string text, ReadTextFile(folder / "vocab.txt"));
    for (const std::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
      list.words.emplace(std::ssize(list.words), absl::StripSuffix(line, "\r"));
    }
  }
  // tokenizer_config.json takes precedence, as it does in `transformers`.
  list.lower_case = MemberOr(settings, "do_lower_case", list.lower_case);
  if (settings.contains("strip_accents")) list.strip_accents = settings["strip_accents"];
  if (!MemberOr(settings, "tokenize_chinese_chars", true))
    return CannotImport("a tokenizer that keeps ideographs together");
  return list;
}

}  // namespace

absl::Status DescribeWordPiece(const std::filesystem::path& folder, const Json& tokenizer,
                               const Json& settings, int vocabulary_size, gguf_context* metadata) {
  ASSIGN_OR_RETURN(WordList list, ReadWordList(folder, tokenizer, settings));
  if (!list.words.empty() && list.words.rbegin()->first >= vocabulary_size) {
    return Failure(Reason::kModelInvalid, "the tokenizer has the id ", list.words.rbegin()->first,
                   ", but config.json's vocab_size is ", vocabulary_size);
  }
  // The misspelling "seperator" is GGUF's.
  std::map<std::string, std::string> specials = {{"[CLS]", "bos"},
                                                 {"[SEP]", "seperator"},
                                                 {"[UNK]", "unknown"},
                                                 {"[PAD]", "padding"},
                                                 {"[MASK]", "mask"}};
  std::vector<std::string> texts(vocabulary_size);
  std::vector<int32_t> types(vocabulary_size, LLAMA_TOKEN_TYPE_NORMAL);
  std::set<std::string> seen;
  for (int id = 0; id < vocabulary_size; ++id) {
    const std::string& word = list.words[id];
    // GGUF marks the pieces that start a word (with U+2581), and WordPiece marks the others (with
    // ##).
    texts[id] = word.size() > 2 && word.starts_with("##") ? word.substr(2) : "▁" + word;
    if (const auto special = specials.extract(word)) {
      gguf_set_val_u32(metadata,
                       absl::StrCat("tokenizer.ggml.", special.mapped(), "_token_id").c_str(), id);
      texts[id] = word;
      types[id] = LLAMA_TOKEN_TYPE_CONTROL;
    } else if (word.empty() || !seen.insert(texts[id]).second) {
      texts[id] = absl::StrCat("[PAD", id, "]");
      types[id] = LLAMA_TOKEN_TYPE_UNUSED;
    }
  }
  if (!specials.empty()) return CannotImport("a tokenizer without " + specials.begin()->first);
  gguf_set_val_str(metadata, "tokenizer.ggml.model", "bert");
  SetStrings(metadata, "tokenizer.ggml.tokens", texts);
  gguf_set_arr_data(metadata, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types.data(),
                    types.size());
  gguf_set_val_bool(metadata, kLowerCaseKey, list.lower_case);
  gguf_set_val_bool(
      metadata, kStripAccentsKey,
      list.strip_accents.is_null() ? list.lower_case : list.strip_accents.get<bool>());
  return absl::OkStatus();
}

}  // namespace drover
