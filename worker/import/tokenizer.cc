#include "worker/import/tokenizer.h"

#include "lib/errors/macros.h"
#include "worker/import/bert_tokenizer.h"
#include "worker/import/bpe_tokenizer.h"
#include "worker/import/mapping.h"
#include "worker/import/unigram_tokenizer.h"

namespace drover {
namespace {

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
  // A vision model's processor keeps its template in a file of its own.
  ASSIGN_OR_RETURN(const Json processor, ReadOptionalJsonFile(folder / "chat_template.json"));
  const Json& listed = Member(processor.is_null() ? settings : processor, "chat_template");
  if (listed.is_string()) return name == "default" ? listed.get<std::string>() : "";
  for (const Json& entry : listed) {
    if (entry.at("name") == name) return entry.at("template").get<std::string>();
  }
  return "";
}

// GGUF joins a pair with the EOS token and then, if `add_sep_token` is set, the separator.
absl::Status DescribeEncoderWrapping(const Wrapping& wrapping, bool classifies,
                                     gguf_context* metadata) {
  if (wrapping.before.size() != 1 || wrapping.after.size() != 1)
    return CannotImport("an encoder that does not put one special token on each side of a text");
  const int end = wrapping.after[0];
  const bool doubled = wrapping.between == std::vector{end, end};
  if (classifies && !doubled && wrapping.between != wrapping.after)
    return CannotImport("an encoder that does not join a pair with its end token");
  gguf_set_val_u32(metadata, "tokenizer.ggml.bos_token_id", wrapping.before[0]);
  gguf_set_val_u32(metadata, "tokenizer.ggml.eos_token_id", end);
  gguf_set_val_u32(metadata, "tokenizer.ggml.seperator_token_id", end);
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_bos_token", true);
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_eos_token", true);
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_sep_token", doubled);
  return absl::OkStatus();
}

}  // namespace

absl::Status DescribeDecoderTokenizer(const std::filesystem::path& folder, const Json& config,
                                      int vocabulary_size, bool embeds, gguf_context* metadata) {
  ASSIGN_OR_RETURN(const Json tokenizer, ReadJsonFile(folder / "tokenizer.json"));
  ASSIGN_OR_RETURN(const Json settings, ReadJsonFile(folder / "tokenizer_config.json"));
  ASSIGN_OR_RETURN(const TokenTable table, ReadTokens(tokenizer, vocabulary_size));
  ASSIGN_OR_RETURN(const Wrapping wrapping, ReadWrapping(tokenizer, table));
  RETURN_IF_ERROR(DescribeBpe(tokenizer, table, metadata));
  table.Describe(metadata);
  DescribeSpecialIds(settings, config, table, metadata);
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_bos_token",
                    !wrapping.before.empty() || MemberOr(settings, "add_bos_token", false));
  if (embeds) {
    if (wrapping.before.size() > 1 || wrapping.after.size() > 1)
      return CannotImport("a tokenizer that adds several tokens before or after a text");
    // Qwen3-Embedding ends its inputs with another token than its `eos_token`.
    for (const int id : wrapping.after)
      gguf_set_val_u32(metadata, "tokenizer.ggml.eos_token_id", id);
    gguf_set_val_bool(metadata, "tokenizer.ggml.add_eos_token",
                      !wrapping.after.empty() || MemberOr(settings, "add_eos_token", false));
  }
  for (const auto& [name, key] : {std::pair("default", "tokenizer.chat_template"),
                                  {"tool_use", "tokenizer.chat_template.tool_use"}}) {
    ASSIGN_OR_RETURN(const std::string source, ReadChatTemplate(folder, settings, name));
    if (!source.empty()) gguf_set_val_str(metadata, key, source.c_str());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> DescribeEncoderTokenizer(const std::filesystem::path& folder,
                                              int vocabulary_size, bool classifies,
                                              gguf_context* metadata) {
  ASSIGN_OR_RETURN(const Json tokenizer, ReadOptionalJsonFile(folder / "tokenizer.json"));
  ASSIGN_OR_RETURN(const Json settings, ReadOptionalJsonFile(folder / "tokenizer_config.json"));
  // Old files do not name the model's type.
  const Json& model = Member(tokenizer, "model");
  const bool unigram = Member(model, "vocab").is_array();
  if (!unigram && !model.contains("merges")) {
    RETURN_IF_ERROR(DescribeWordPiece(folder, tokenizer, settings, vocabulary_size, metadata));
    return true;
  }
  if (!unigram && MemberOr(settings, "add_prefix_space", false))
    return CannotImport("a BPE tokenizer with add_prefix_space");
  ASSIGN_OR_RETURN(const TokenTable table, ReadTokens(tokenizer, vocabulary_size));
  ASSIGN_OR_RETURN(const Wrapping wrapping, ReadWrapping(tokenizer, table));
  RETURN_IF_ERROR((unigram ? DescribeUnigram : DescribeBpe)(tokenizer, table, metadata));
  table.Describe(metadata);
  RETURN_IF_ERROR(DescribeEncoderWrapping(wrapping, classifies, metadata));
  return wrapping.second_has_type;
}

}  // namespace drover
