#include "worker/import/bert_architecture.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

absl::StatusOr<enum llama_pooling_type> ReadPooling(const std::filesystem::path& folder) {
  if (std::error_code error; !std::filesystem::exists(folder / "modules.json", error))
    return LLAMA_POOLING_TYPE_NONE;
  ASSIGN_OR_RETURN(const std::string modules, ReadTextFile(folder / "modules.json"));
  for (const Json& module : Json::parse(modules)) {
    const auto type = module.at("type").get<std::string>();
    if (!type.ends_with(".Transformer") && !type.ends_with(".Pooling") &&
        !type.ends_with(".Normalize")) {
      return CannotImport("a model with the module " + Quoted(type));
    }
  }
  ASSIGN_OR_RETURN(const Json pooling, ReadJsonFile(folder / "1_Pooling" / "config.json"));
  auto modes = MemberOr<std::string>(pooling, "pooling_mode", "");
  for (const auto& [key, value] : pooling.items()) {
    if (std::string_view mode = key; absl::ConsumePrefix(&mode, "pooling_mode_") && value == true) {
      absl::StrAppend(&modes, modes.empty() ? "" : ", ", mode);
    }
  }
  if (modes == "mean_tokens" || modes == "mean") return LLAMA_POOLING_TYPE_MEAN;
  if (modes == "cls_token" || modes == "cls") return LLAMA_POOLING_TYPE_CLS;
  if (modes == "lasttoken") return LLAMA_POOLING_TYPE_LAST;
  return CannotImport("the pooling " + Quoted(modes));
}

std::vector<std::string> ReadLabels(const Json& config, SizeReader& size) {
  const Json& names = Member(config, "id2label");
  std::vector<std::string> labels(
      size("num_labels", names.empty() ? 2 : std::ssize(names), 1 << 16));
  for (size_t i = 0; i < labels.size(); ++i)
    labels[i] = MemberOr(names, absl::StrCat(i), absl::StrCat("LABEL_", i));
  return labels;
}

std::vector<TensorRule> BertRules(const BertShape& s) {
  std::vector<TensorRule> rules = {
      {"embeddings.word_embeddings.weight", "token_embd.weight", {s.vocabulary, s.width}},
      {.from = "embeddings.position_embeddings.weight",
       .to = "position_embd.weight",
       .shape = {s.context, s.width},
       .exact = true}};
  if (!s.distilled) {
    rules.push_back({.from = "embeddings.token_type_embeddings.weight",
                     .to = "token_types.weight",
                     .shape = {s.token_types, s.width},
                     .exact = true});
  }
  const auto add = [&](const std::string& from, const std::string& to,
                       const std::vector<int64_t>& shape) {
    rules.push_back({.from = from + ".weight",
                     .to = to + ".weight",
                     .shape = shape,
                     .exact = to.starts_with("cls")});
    rules.push_back({from + ".bias", to + ".bias", {shape[0]}});
  };
  add("embeddings.LayerNorm", "token_embd_norm", {s.width});
  for (int i = 0; i < s.layers; ++i) {
    const auto layer = [&](const char* bert, const char* distilled, const char* to,
                           const std::vector<int64_t>& shape) {
      add(s.distilled ? absl::StrCat("transformer.layer.", i, ".", distilled)
                      : absl::StrCat("encoder.layer.", i, ".", bert),
          absl::StrCat("blk.", i, ".", to), shape);
    };
    layer("attention.self.query", "attention.q_lin", "attn_q", {s.width, s.width});
    layer("attention.self.key", "attention.k_lin", "attn_k", {s.width, s.width});
    layer("attention.self.value", "attention.v_lin", "attn_v", {s.width, s.width});
    layer("attention.output.dense", "attention.out_lin", "attn_output", {s.width, s.width});
    layer("attention.output.LayerNorm", "sa_layer_norm", "attn_output_norm", {s.width});
    layer("intermediate.dense", "ffn.lin1", "ffn_up", {s.feed_forward, s.width});
    layer("output.dense", "ffn.lin2", "ffn_down", {s.width, s.feed_forward});
    layer("output.LayerNorm", "output_layer_norm", "layer_output_norm", {s.width});
  }
  if (!s.labels.empty()) {
    add(s.distilled ? "pre_classifier" : "pooler.dense", "cls", {s.width, s.width});
    add("classifier", "cls.output", {std::ssize(s.labels), s.width});
  }
  return rules;
}

}  // namespace

absl::StatusOr<BertShape> ReadBertShape(const std::filesystem::path& folder,
                                        const std::string& architecture, const Json& config) {
  BertShape shape;
  std::string_view task = architecture;
  shape.distilled = absl::ConsumePrefix(&task, "Distil");
  const bool classifies = task == "BertForSequenceClassification";
  const auto key = [&](const char* bert, const char* distilled) {
    return shape.distilled ? distilled : bert;
  };
  if (const auto act = MemberOr<std::string>(config, key("hidden_act", "activation"), "gelu");
      act != "gelu" && act != "gelu_new") {
    return CannotImport("the activation " + Quoted(act));
  }
  if (MemberOr<std::string>(config, "position_embedding_type", "absolute") != "absolute") {
    return CannotImport("a BERT with relative positions");
  }
  SizeReader size{config};
  shape.vocabulary = size("vocab_size", 0, 1 << 22);
  shape.context = size("max_position_embeddings", 512, 1 << 20);
  shape.layers = size(key("num_hidden_layers", "n_layers"), 0, 512);
  shape.width = size(key("hidden_size", "dim"), 0, 1 << 20);
  shape.feed_forward = size(key("intermediate_size", "hidden_dim"), 0, 1 << 20);
  shape.heads = size(key("num_attention_heads", "n_heads"), 0, 4096);
  shape.token_types = size("type_vocab_size", shape.distilled ? 1 : 2, 1024);
  shape.norm_epsilon = MemberOr(config, "layer_norm_eps", 1e-12F);
  if (classifies) shape.labels = ReadLabels(config, size);
  RETURN_IF_ERROR(size.status);
  ASSIGN_OR_RETURN(shape.pooling, classifies ? LLAMA_POOLING_TYPE_RANK : ReadPooling(folder));
  return shape;
}

void DescribeBert(const BertShape& shape, gguf_context* metadata) {
  gguf_set_val_str(metadata, "general.architecture", "bert");
  gguf_set_val_u32(metadata, "bert.context_length", shape.context);
  gguf_set_val_u32(metadata, "bert.block_count", shape.layers);
  gguf_set_val_u32(metadata, "bert.embedding_length", shape.width);
  gguf_set_val_u32(metadata, "bert.feed_forward_length", shape.feed_forward);
  gguf_set_val_u32(metadata, "bert.attention.head_count", shape.heads);
  gguf_set_val_f32(metadata, "bert.attention.layer_norm_epsilon", shape.norm_epsilon);
  gguf_set_val_bool(metadata, "bert.attention.causal", false);
  gguf_set_val_u32(metadata, "bert.pooling_type", shape.pooling);
  gguf_set_val_u32(metadata, "tokenizer.ggml.token_type_count", shape.token_types);
  if (!shape.labels.empty()) SetStrings(metadata, "bert.classifier.output_labels", shape.labels);
}

absl::StatusOr<std::vector<OutputTensor>> MapBertTensors(const BertShape& shape,
                                                         const TensorIndex& stored) {
  // Tensor names vary with the `transformers` class and version that saved the model.
  TensorIndex plain;
  for (const auto& [name, tensor] : stored) {
    plain.emplace(
        absl::StrReplaceAll(absl::StripPrefix(name, shape.distilled ? "distilbert." : "bert."),
                            {{".gamma", ".weight"}, {".beta", ".bias"}}),
        tensor);
  }
  // Ignore the pretraining heads.
  return MapTensors(BertRules(shape), plain, {"pooler.", "cls.", "vocab_"});
}

}  // namespace drover
