#include "worker/import/tokenizer_json.h"

#include <llama.h>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "lib/text/display.h"
#include "worker/import/mapping.h"

namespace drover {
namespace {

std::string StepText(const Json& step) {
  const auto type = MemberOr<std::string>(step, "type", "");
  const auto regex = MemberOr<std::string>(Member(step, "pattern"), "Regex", "");
  std::string text = type;
  if (type == "Split") {
    absl::StrAppend(&text, " ", MemberOr<std::string>(step, "behavior", ""),
                    MemberOr(step, "invert", false) ? " inverted " : " ", regex);
  }
  if (type == "Replace" && !regex.empty())
    absl::StrAppend(&text, " '", regex, "' with '", MemberOr<std::string>(step, "content", ""),
                    "'");
  if (MemberOr(step, "strip_left", false)) text += " left";
  if (MemberOr(step, "strip_right", false)) text += " right";
  if (MemberOr(step, "individual_digits", false)) text += " individual";
  if (type == "ByteLevel" && MemberOr(step, "use_regex", true)) text += " regex";
  if (MemberOr(step, "add_prefix_space", type == "Metaspace") &&
      Member(step, "prepend_scheme") != "never")
    text += " prefixed";
  if (type == "Metaspace" && MemberOr(step, "split", true)) text += " split";
  return text;
}

std::string StepsText(const Json& part, std::string_view list_key) {
  return absl::StrJoin(StepsOf(part, list_key), ", ",
                       [](std::string* out, const Json* step) { *out += StepText(*step); });
}

std::string PlaceholderFor(int id) { return absl::StrCat("[PAD", id, "]"); }

// The ids of the special tokens before, between and after the texts of a template.
std::vector<std::vector<int>> GapsOfTemplate(const Json& processor, std::string_view key) {
  std::vector<std::vector<int>> gaps(1);
  for (const Json& item : Member(processor, key)) {
    if (item.contains("Sequence")) {
      gaps.emplace_back();
      continue;
    }
    const auto name = item.at("SpecialToken").at("id").get<std::string>();
    for (const Json& id : processor.at("special_tokens").at(name).at("ids"))
      gaps.back().push_back(id.get<int>());
  }
  gaps.resize(3);
  return gaps;
}

}  // namespace

absl::Status UnknownTokenizer(std::string_view part, std::string_view found) {
  return CannotImport(absl::StrCat("a tokenizer with the ", part, " ", Quoted(found)));
}

std::vector<const Json*> StepsOf(const Json& part, std::string_view list_key) {
  const Json& list = Member(part, list_key);
  if (!list.is_array()) return {&part};
  std::vector<const Json*> steps;
  for (const Json& step : list) steps.push_back(&step);
  return steps;
}

std::string NormalizerSteps(const Json& tokenizer) {
  return StepsText(Member(tokenizer, "normalizer"), "normalizers");
}

std::string PreTokenizerSteps(const Json& tokenizer) {
  return StepsText(Member(tokenizer, "pre_tokenizer"), "pretokenizers");
}

void TokenTable::Describe(gguf_context* metadata) const {
  SetStrings(metadata, "tokenizer.ggml.tokens", texts);
  gguf_set_arr_data(metadata, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types.data(),
                    types.size());
}

absl::StatusOr<TokenTable> ReadTokens(const Json& tokenizer, int size) {
  TokenTable table{.texts = std::vector<std::string>(size),
                   .types = std::vector<int32_t>(size, LLAMA_TOKEN_TYPE_UNUSED)};
  for (int id = 0; id < size; ++id) table.texts[id] = PlaceholderFor(id);
  const auto put = [&](int64_t id, const std::string& text, llama_token_type type) {
    if (id < 0 || id >= size) return false;
    // libllama needs distinct C strings. Of two equal tokens, `tokenizers` uses the later one.
    if (text.empty() || absl::StrContains(text, '\0')) return true;
    if (const auto old = table.ids.find(text); old != table.ids.end()) {
      table.texts[old->second] = PlaceholderFor(old->second);
      table.types[old->second] = LLAMA_TOKEN_TYPE_UNUSED;
    }
    table.texts[id] = text;
    table.types[id] = type;
    table.ids[text] = static_cast<int>(id);
    return true;
  };
  const Json& model = tokenizer.at("model");
  const bool bytes = MemberOr(model, "byte_fallback", false);
  // BPE maps each token to its id. Unigram lists each token with its score, in order of id.
  const bool listed = model.at("vocab").is_array();
  int64_t index = 0;
  for (const auto& [key, value] : model.at("vocab").items()) {
    const std::string text = listed ? value.at(0).get<std::string>() : key;
    const int64_t id = listed ? index++ : value.get<int64_t>();
    const bool byte = bytes && text.size() == 6 && text.starts_with("<0x") && text.ends_with(">");
    if (!put(id, text, byte ? LLAMA_TOKEN_TYPE_BYTE : LLAMA_TOKEN_TYPE_NORMAL)) {
      return Failure(Reason::kModelInvalid, "tokenizer.json has the id ", id,
                     ", but config.json's vocab_size is ", size);
    }
  }
  // An added token whose id is past the last embedding row is unusable, and is left out.
  for (const Json& added : Member(tokenizer, "added_tokens")) {
    const auto text = added.at("content").get<std::string>();
    const bool control =
        MemberOr(added, "special", false) || (text.starts_with("<|") && text.ends_with("|>"));
    put(added.at("id").get<int64_t>(), text,
        control ? LLAMA_TOKEN_TYPE_CONTROL : LLAMA_TOKEN_TYPE_USER_DEFINED);
  }
  if (const int unknown = MemberOr(model, "unk_id", -1); unknown >= 0 && unknown < size)
    table.types[unknown] = LLAMA_TOKEN_TYPE_UNKNOWN;
  return table;
}

absl::StatusOr<Wrapping> ReadWrapping(const Json& tokenizer, const TokenTable& table) {
  Wrapping wrapping;
  for (const Json* step : StepsOf(Member(tokenizer, "post_processor"), "processors")) {
    if (step->contains("single")) {
      const auto single = GapsOfTemplate(*step, "single");
      wrapping = {single[0], GapsOfTemplate(*step, "pair")[1], single[1]};
      for (const Json& item : Member(*step, "pair"))
        wrapping.second_has_type |= Member(Member(item, "Sequence"), "type_id") == 1;
    } else if (step->contains("cls")) {
      const bool bert = Member(*step, "type") == "BertProcessing";
      const int separator = step->at("sep").at(1).get<int>();
      wrapping = {{step->at("cls").at(1).get<int>()},
                  std::vector(bert ? 1 : 2, separator),
                  {separator},
                  bert};
    }
  }
  for (const std::vector<int>* ids : {&wrapping.before, &wrapping.between, &wrapping.after}) {
    for (const int id : *ids) {
      if (id >= 0 && id < std::ssize(table.texts)) continue;
      return Failure(Reason::kModelInvalid, "tokenizer.json's post-processor adds the id ", id,
                     ", but config.json's vocab_size is ", table.texts.size());
    }
  }
  return wrapping;
}

}  // namespace drover
