#include "worker/import/tokenizer.h"

#include <llama.h>

#include <unordered_map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/gguf_writer.h"

namespace drover {
namespace {

using Merge = std::pair<std::string, std::string>;

struct TokenTable {
  std::vector<std::string> texts;
  std::vector<int32_t> types;
  std::unordered_map<std::string, int> ids;
};

absl::Status UnknownTokenizer(std::string_view part, std::string_view found) {
  return Failure(Reason::kModelInvalid, "tokenizer.json has the ", part, " ", Quoted(found),
                 ", which cannot be imported; use a GGUF of this model");
}

// A short description of the steps of a normalizer or pre-tokenizer, for comparison with the known
// ones.
std::string Steps(const Json& part, std::string_view list_key) {
  const Json& list = Member(part, list_key);
  std::vector<std::string> steps;
  const auto add = [&](const Json& step) {
    std::string text = MemberOr<std::string>(step, "type", "");
    if (text == "Split") {
      absl::StrAppend(&text, " ", MemberOr<std::string>(step, "behavior", ""),
                      MemberOr(step, "invert", false) ? " inverted " : " ",
                      MemberOr<std::string>(Member(step, "pattern"), "Regex", ""));
    }
    if (MemberOr(step, "individual_digits", false)) text += " individual";
    if (text == "ByteLevel" && MemberOr(step, "use_regex", true)) text += " regex";
    if (MemberOr(step, "add_prefix_space", false)) text += " prefixed";
    if (text == "Metaspace" && MemberOr(step, "split", true)) text += " split";
    steps.push_back(text);
  };
  if (list.is_array()) {
    for (const Json& step : list) add(step);
  } else {
    add(part);
  }
  return absl::StrJoin(steps, ", ");
}

// libllama's name for a byte-level pre-tokenizer.
absl::StatusOr<std::string> PreTokenizerName(const Json& tokenizer) {
  const auto words = [](std::string_view digits) {
    return absl::StrCat(R"(Split Isolated (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)",
                        digits,
                        R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+, ByteLevel)");
  };
  const std::string steps = Steps(Member(tokenizer, "pre_tokenizer"), "pretokenizers");
  if (steps == "ByteLevel regex") return "gpt-2";
  if (steps == "Digits individual, ByteLevel regex") return "smollm";
  if (steps == words(R"(\p{N})")) return "qwen2";
  if (steps == words(R"(\p{N}{1,3})")) {
    return MemberOr(tokenizer.at("model"), "ignore_merges", false) ? "llama-bpe" : "smaug-bpe";
  }
  return UnknownTokenizer("pre-tokenizer", steps);
}

absl::StatusOr<TokenTable> ReadTokens(const Json& tokenizer, int size) {
  TokenTable table{.texts = std::vector<std::string>(size),
                   .types = std::vector<int32_t>(size, LLAMA_TOKEN_TYPE_UNUSED)};
  for (int id = 0; id < size; ++id) table.texts[id] = absl::StrCat("[PAD", id, "]");
  const Json& model = tokenizer.at("model");
  const bool bytes = MemberOr(model, "byte_fallback", false);
  const auto put = [&](int64_t id, const std::string& text, llama_token_type type) {
    if (id < 0 || id >= size) return false;
    table.texts[id] = text;
    table.types[id] = type;
    table.ids[text] = static_cast<int>(id);
    return true;
  };
  for (const auto& [text, id] : model.at("vocab").items()) {
    const bool byte = bytes && text.size() == 6 && text.starts_with("<0x") && text.ends_with(">");
    if (!put(id.get<int64_t>(), text, byte ? LLAMA_TOKEN_TYPE_BYTE : LLAMA_TOKEN_TYPE_NORMAL)) {
      return Failure(Reason::kModelInvalid, "tokenizer.json has the id ", id.get<int64_t>(),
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
  return table;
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

absl::Status DescribeByteLevel(const Json& tokenizer, gguf_context* metadata) {
  ASSIGN_OR_RETURN(const std::string name, PreTokenizerName(tokenizer));
  if (const std::string steps = Steps(Member(tokenizer, "normalizer"), "normalizers");
      !steps.empty() && steps != "NFC") {
    return UnknownTokenizer("normalizer", steps);
  }
  std::vector<std::string> merges;
  for (const auto& [left, right] : ReadMerges(tokenizer.at("model"))) {
    merges.push_back(absl::StrCat(left, " ", right));
  }
  gguf_set_val_str(metadata, "tokenizer.ggml.model", "gpt2");
  gguf_set_val_str(metadata, "tokenizer.ggml.pre", name.c_str());
  SetStrings(metadata, "tokenizer.ggml.merges", merges);
  return absl::OkStatus();
}

absl::Status DescribeSentencePiece(const Json& tokenizer, const TokenTable& table,
                                   gguf_context* metadata) {
  const Json& pre = Member(tokenizer, "pre_tokenizer");
  const std::string steps = absl::StrCat(Steps(Member(tokenizer, "normalizer"), "normalizers"), "/",
                                         Steps(pre, "pretokenizers"));
  if (steps != "Prepend, Replace/" && steps != "Replace/" && steps != "/Metaspace") {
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
  gguf_set_val_bool(
      metadata, "tokenizer.ggml.add_space_prefix",
      steps != "Replace/" && MemberOr<std::string>(pre, "prepend_scheme", "") != "never");
  return absl::OkStatus();
}

// Whether the post-processor starts each text with a special token.
bool AddsBos(const Json& processor) {
  const auto adds = [](const Json& step) {
    const Json& single = Member(step, "single");
    return single.is_array() && !single.empty() && single[0].contains("SpecialToken");
  };
  const Json& steps = Member(processor, "processors");
  return adds(processor) || std::any_of(steps.begin(), steps.end(), adds);
}

void DescribeSpecialIds(const Json& settings, const Json& config, const TokenTable& table,
                        gguf_context* metadata) {
  for (const auto& [ours, theirs] :
       {std::pair("bos", "bos"), {"eos", "eos"}, {"unknown", "unk"}, {"padding", "pad"}}) {
    const Json& token = Member(settings, absl::StrCat(theirs, "_token"));
    const Json& text = token.is_object() ? Member(token, "content") : token;
    const auto named = table.ids.find(text.is_string() ? text.get<std::string>() : "");
    const Json& listed = Member(config, absl::StrCat(theirs, "_token_id"));
    const Json& number = listed.is_array() && !listed.empty() ? listed[0] : listed;
    const int64_t id = named != table.ids.end() ? named->second
                       : number.is_number()     ? number.get<int64_t>()
                                                : -1;
    if (id >= 0 && id < std::ssize(table.texts)) {
      gguf_set_val_u32(metadata, absl::StrCat("tokenizer.ggml.", ours, "_token_id").c_str(), id);
    }
  }
}

// `name` is "default" or "tool_use". Empty if the model has no such template.
absl::StatusOr<std::string> ReadChatTemplate(const std::filesystem::path& folder,
                                             const Json& settings, const std::string& name) {
  const std::filesystem::path file =
      folder /
      (name == "default" ? "chat_template.jinja" : "additional_chat_templates/" + name + ".jinja");
  if (std::error_code error; std::filesystem::exists(file, error)) return ReadTextFile(file);
  const Json& listed = Member(settings, "chat_template");
  if (listed.is_string()) return name == "default" ? listed.get<std::string>() : "";
  for (const Json& entry : listed) {
    if (entry.at("name") == name) return entry.at("template").get<std::string>();
  }
  return "";
}

}  // namespace

absl::Status DescribeTokenizer(const std::filesystem::path& folder, const Json& config,
                               int vocabulary_size, gguf_context* metadata) {
  ASSIGN_OR_RETURN(const Json tokenizer, ReadJsonFile(folder / "tokenizer.json"));
  ASSIGN_OR_RETURN(const Json settings, ReadJsonFile(folder / "tokenizer_config.json"));
  const Json& model = tokenizer.at("model");
  if (const auto type = MemberOr<std::string>(model, "type", "BPE"); type != "BPE") {
    return UnknownTokenizer("model", type);
  }
  ASSIGN_OR_RETURN(const TokenTable table, ReadTokens(tokenizer, vocabulary_size));
  RETURN_IF_ERROR(MemberOr(model, "byte_fallback", false)
                      ? DescribeSentencePiece(tokenizer, table, metadata)
                      : DescribeByteLevel(tokenizer, metadata));
  SetStrings(metadata, "tokenizer.ggml.tokens", table.texts);
  gguf_set_arr_data(metadata, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, table.types.data(),
                    table.types.size());
  DescribeSpecialIds(settings, config, table, metadata);
  gguf_set_val_bool(
      metadata, "tokenizer.ggml.add_bos_token",
      AddsBos(Member(tokenizer, "post_processor")) || MemberOr(settings, "add_bos_token", false));
  for (const auto& [name, key] : {std::pair("default", "tokenizer.chat_template"),
                                  {"tool_use", "tokenizer.chat_template.tool_use"}}) {
    ASSIGN_OR_RETURN(const std::string source, ReadChatTemplate(folder, settings, name));
    if (!source.empty()) gguf_set_val_str(metadata, key, source.c_str());
  }
  return absl::OkStatus();
}

}  // namespace drover
