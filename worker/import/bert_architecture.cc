#include "worker/import/bert_architecture.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/pooling.h"

namespace drover {
namespace {

std::vector<std::string> ReadLabels(const Json& config, SizeReader& size) {
  const Json& names = Member(config, "id2label");
  std::vector<std::string> labels(
      size("num_labels", names.empty() ? 2 : std::ssize(names), 1 << 16));
  for (size_t i = 0; i < labels.size(); ++i)
    labels[i] = MemberOr(names, absl::StrCat(i), absl::StrCat("LABEL_", i));
  return labels;
}

std::vector<TensorRule> BertRules(const BertShape& s) {
  const bool distilled = s.family == BertFamily::kDistilBert;
  std::vector<TensorRule> rules = {
      {"embeddings.word_embeddings.weight", "token_embd.weight", {s.vocabulary, s.width}},
      {.from = "embeddings.position_embeddings.weight",
       .to = "position_embd.weight",
       .shape = {s.positions, s.width},
       .exact = true}};
  if (!distilled) {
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
    const auto layer = [&](const char* bert, const char* other, const char* to,
                           const std::vector<int64_t>& shape) {
      add(distilled ? absl::StrCat("transformer.layer.", i, ".", other)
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
    const bool roberta = s.family == BertFamily::kRoberta;
    add(roberta     ? "classifier.dense"
        : distilled ? "pre_classifier"
                    : "pooler.dense",
        "cls", {s.width, s.width});
    add(roberta ? "classifier.out_proj" : "classifier", "cls.output",
        {std::ssize(s.labels), s.width});
  }
  return rules;
}

void KeepRows(OutputTensor& tensor, int64_t first, int64_t count) {
  tensor.rows = count;
  tensor.values = [all = std::move(tensor.values), begin = first * tensor.columns,
                   end = (first + count) * tensor.columns]() -> absl::StatusOr<std::vector<float>> {
    ASSIGN_OR_RETURN(const std::vector<float> values, all());
    return std::vector(values.begin() + begin, values.begin() + end);
  };
}

}  // namespace

absl::StatusOr<BertShape> ReadBertShape(const std::filesystem::path& folder, BertFamily family,
                                        bool classifies, const Json& config) {
  BertShape shape{.family = family};
  const bool distilled = family == BertFamily::kDistilBert;
  const auto key = [&](const char* bert, const char* other) { return distilled ? other : bert; };
  if (const auto act = MemberOr<std::string>(config, key("hidden_act", "activation"), "gelu");
      act != "gelu" && act != "gelu_new") {
    return CannotImport("the activation " + Quoted(act));
  }
  if (MemberOr<std::string>(config, "position_embedding_type", "absolute") != "absolute") {
    return CannotImport("a BERT with relative positions");
  }
  if (MemberOr(config, "is_decoder", false)) return CannotImport("a BERT that is a decoder");
  SizeReader size{config};
  shape.vocabulary = size("vocab_size", 0, 1 << 22);
  shape.positions = size("max_position_embeddings", 512, 1 << 20);
  if (family == BertFamily::kRoberta) {
    const int64_t padding = MemberOr<int64_t>(config, "pad_token_id", 1);
    if (padding < 0 || padding >= shape.positions - 1) {
      size.status.Update(Failure(Reason::kModelInvalid, "config.json's pad_token_id ", padding,
                                 " leaves none of the ", shape.positions, " positions for text"));
    } else {
      shape.first_position = static_cast<int>(padding) + 1;
    }
  }
  shape.layers = size(key("num_hidden_layers", "n_layers"), 0, 512);
  shape.width = size(key("hidden_size", "dim"), 0, 1 << 20);
  shape.feed_forward = size(key("intermediate_size", "hidden_dim"), 0, 1 << 20);
  shape.heads = size(key("num_attention_heads", "n_heads"), 0, 4096);
  shape.token_types = shape.used_token_types = size("type_vocab_size", distilled ? 1 : 2, 1024);
  shape.norm_epsilon = MemberOr(config, "layer_norm_eps", 1e-12F);
  if (classifies) shape.labels = ReadLabels(config, size);
  RETURN_IF_ERROR(size.status);
  ASSIGN_OR_RETURN(shape.pooling, classifies ? LLAMA_POOLING_TYPE_RANK : ReadPooling(folder));
  return shape;
}

void DescribeBert(const BertShape& shape, gguf_context* metadata) {
  gguf_set_val_str(metadata, "general.architecture", "bert");
  gguf_set_val_u32(metadata, "bert.context_length", shape.positions - shape.first_position);
  gguf_set_val_u32(metadata, "bert.block_count", shape.layers);
  gguf_set_val_u32(metadata, "bert.embedding_length", shape.width);
  gguf_set_val_u32(metadata, "bert.feed_forward_length", shape.feed_forward);
  gguf_set_val_u32(metadata, "bert.attention.head_count", shape.heads);
  gguf_set_val_f32(metadata, "bert.attention.layer_norm_epsilon", shape.norm_epsilon);
  gguf_set_val_bool(metadata, "bert.attention.causal", false);
  gguf_set_val_u32(metadata, "bert.pooling_type", shape.pooling);
  gguf_set_val_u32(metadata, "tokenizer.ggml.token_type_count", shape.used_token_types);
  if (!shape.labels.empty()) SetStrings(metadata, "bert.classifier.output_labels", shape.labels);
}

absl::StatusOr<std::vector<OutputTensor>> MapBertTensors(const BertShape& shape,
                                                         const TensorIndex& stored) {
  // Tensor names vary with the `transformers` class and version that saved the model.
  const std::string_view prefix = shape.family == BertFamily::kRoberta      ? "roberta."
                                  : shape.family == BertFamily::kDistilBert ? "distilbert."
                                                                            : "bert.";
  TensorIndex plain;
  for (const auto& [name, tensor] : stored) {
    plain.emplace(absl::StrReplaceAll(absl::StripPrefix(name, prefix),
                                      {{".gamma", ".weight"}, {".beta", ".bias"}}),
                  tensor);
  }
  // Ignore the pretraining heads.
  ASSIGN_OR_RETURN(std::vector<OutputTensor> tensors,
                   MapTensors(BertRules(shape), plain, {"pooler.", "cls.", "vocab_", "lm_head."}));
  for (OutputTensor& tensor : tensors) {
    if (tensor.name == "position_embd.weight")
      KeepRows(tensor, shape.first_position, shape.positions - shape.first_position);
    if (tensor.name == "token_types.weight") KeepRows(tensor, 0, shape.used_token_types);
  }
  return tensors;
}

}  // namespace drover
