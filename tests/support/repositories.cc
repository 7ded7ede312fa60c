// Tiny Hugging Face repositories, for the importer.
#include <array>
#include <nlohmann/json.hpp>
#include <random>
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/support/models.h"

namespace drover::test {
namespace {

using Shapes = std::map<std::string, std::vector<size_t>>;

std::string SafetensorsOf(const Shapes& shapes) {
  std::mt19937 random(7);
  nlohmann::json header;
  std::vector<float> values;
  for (const auto& [name, shape] : shapes) {
    const size_t begin = values.size();
    for (size_t i = 0; i < shape[0] * (shape.size() == 2 ? shape[1] : 1); ++i) {
      values.push_back(shape.size() == 2 ? std::normal_distribution<float>(0, 0.2F)(random) : 1);
    }
    header[name] = {
        {"dtype", "F32"}, {"shape", shape}, {"data_offsets", {begin * 4, values.size() * 4}}};
  }
  const uint64_t size = header.dump().size();
  return absl::StrCat(
      std::string_view(reinterpret_cast<const char*>(&size), 8), header.dump(),
      std::string_view(reinterpret_cast<const char*>(values.data()), values.size() * 4));
}

nlohmann::json TinyTokenizer(bool sentence_piece) {
  std::vector<std::string> tokens = {"<unk>", "<s>", "</s>"};
  for (int byte = 0, shifted = 256; byte < 256; ++byte) {
    // Byte-level BPE spells each byte as a printable character.
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const int code = printable ? byte : shifted++;
    const std::string character = code < 128 ? std::string(1, static_cast<char>(code))
                                             : std::string{static_cast<char>(0xC0 | code >> 6),
                                                           static_cast<char>(0x80 | (code & 63))};
    tokens.push_back(sentence_piece ? absl::StrFormat("<0x%02X>", byte) : character);
  }
  if (sentence_piece) tokens.insert(tokens.end(), {"▁", "a", "b", "c"});
  tokens.insert(tokens.end(), {"ab", "bc"});
  nlohmann::json tokenizer = {{"model", {{"type", "BPE"}, {"byte_fallback", sentence_piece}}}};
  tokenizer["model"]["merges"] = std::vector<std::string>{"b c", "a b"};
  for (size_t id = 0; id < tokens.size(); ++id) {
    tokenizer["model"]["vocab"][tokens[id]] = id;
    if (id < 3)
      tokenizer["added_tokens"].push_back({{"id", id}, {"content", tokens[id]}, {"special", true}});
  }
  tokenizer["pre_tokenizer"] = nlohmann::json::parse(
      sentence_piece ? R"({"type": "Metaspace", "prepend_scheme": "first", "split": false})"
                     : R"({"type": "ByteLevel", "add_prefix_space": false, "use_regex": true})");
  return tokenizer;
}

void AddLinear(Shapes& shapes, const std::string& name, const std::vector<size_t>& shape) {
  shapes[name + ".weight"] = shape;
  shapes[name + ".bias"] = {shape[0]};
}

Shapes EncoderShapes(bool distilled) {
  Shapes shapes = {{"embeddings.word_embeddings.weight", {64, 32}},
                   {"embeddings.position_embeddings.weight", {32, 32}}};
  if (!distilled) shapes["embeddings.token_type_embeddings.weight"] = {2, 32};
  AddLinear(shapes, "embeddings.LayerNorm", {32});
  const auto layer = [&](const std::string& bert, const std::string& other,
                         const std::vector<size_t>& shape) {
    AddLinear(shapes,
              distilled ? "distilbert.transformer.layer.0." + other : "encoder.layer.0." + bert,
              shape);
  };
  for (const std::string name : {"query", "key", "value"})
    layer("attention.self." + name, absl::StrCat("attention.", name.substr(0, 1), "_lin"),
          {32, 32});
  layer("attention.output.dense", "attention.out_lin", {32, 32});
  layer("attention.output.LayerNorm", "sa_layer_norm", {32});
  layer("intermediate.dense", "ffn.lin1", {32, 32});
  layer("output.dense", "ffn.lin2", {32, 32});
  layer("output.LayerNorm", "output_layer_norm", {32});
  return shapes;
}

// A precompiled_charsmap, in base64, that replaces A with a.
std::string CharsMapForA() {
  std::array<uint32_t, 257> units = {1024};  // The size in bytes of the trie, which follows.
  units[1 + 'A'] = 'A' | 0x100 | 1 << 10;    // A key ends here, and its value is at offset 1.
  units[1 + ('A' ^ 1)] = 1U << 31;           // The replacement starts at byte 0.
  return absl::Base64Escape(std::string(reinterpret_cast<const char*>(units.data()), sizeof units) +
                            'a' + '\0');
}

}  // namespace

std::map<std::string, std::string> TinyRepository(bool sentence_piece, const Shapes& more_tensors) {
  const std::string layer = "model.layers.0.";
  Shapes shapes = {{"model.embed_tokens.weight", {288, 64}},
                   {"model.norm.weight", {64}},
                   {layer + "input_layernorm.weight", {64}},
                   {layer + "post_attention_layernorm.weight", {64}},
                   {layer + "self_attn.q_proj.weight", {64, 64}},
                   {layer + "self_attn.k_proj.weight", {32, 64}},
                   {layer + "self_attn.v_proj.weight", {32, 64}},
                   {layer + "self_attn.o_proj.weight", {64, 64}},
                   {layer + "mlp.gate_proj.weight", {96, 64}},
                   {layer + "mlp.up_proj.weight", {96, 64}},
                   {layer + "mlp.down_proj.weight", {64, 96}}};
  shapes.insert(more_tensors.begin(), more_tensors.end());
  return {
      {"config.json",
       R"({"architectures": ["LlamaForCausalLM"], "vocab_size": 288, "hidden_size": 64,
             "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2,
             "max_position_embeddings": 512, "tie_word_embeddings": true, "rope_scaling": null})"},
      {"tokenizer.json", TinyTokenizer(sentence_piece).dump()},
      {"tokenizer_config.json",
       R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": "{{ messages[0].content }}"})"},
      {"model.safetensors", SafetensorsOf(shapes)}};
}

std::map<std::string, std::string> TinyBert(BertKind kind) {
  const bool distilled = kind == BertKind::kClassifier;
  const size_t labels = distilled ? 3 : kind == BertKind::kReranker ? 1 : 0;
  Shapes shapes = EncoderShapes(distilled);
  AddLinear(shapes, distilled ? "pre_classifier" : "pooler.dense", {32, 32});
  if (labels > 0) AddLinear(shapes, "classifier", {labels, 32});

  nlohmann::json config = {{"vocab_size", 64}, {"max_position_embeddings", 32}};
  config["architectures"] = {distilled    ? "DistilBertForSequenceClassification"
                             : labels > 0 ? "BertForSequenceClassification"
                                          : "BertModel"};
  for (const char* key : {"hidden_size", "dim", "intermediate_size", "hidden_dim"})
    config[key] = 32;
  for (const char* key : {"num_hidden_layers", "n_layers", "num_attention_heads", "n_heads"})
    config[key] = 1;
  for (size_t i = 0; i < labels; ++i)
    config["id2label"][absl::StrCat(i)] = std::array{"BAD", "FAIR", "GOOD"}[i];
  std::string vocabulary =
      "[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\n[\r\n]\r\nword\r\nᄉ\r\n##ᅥ\r\n";
  for (char letter = 'a'; letter <= 'z'; ++letter)
    absl::StrAppendFormat(&vocabulary, "%c\r\n##%c\r\n", letter, letter);
  std::map<std::string, std::string> files = {{"config.json", config.dump()},
                                              {"vocab.txt", vocabulary},
                                              {"model.safetensors", SafetensorsOf(shapes)}};
  if (kind == BertKind::kEmbedder) {
    files["modules.json"] = R"([{"type": "sentence_transformers.models.Pooling"}])";
    files["1_Pooling/config.json"] =
        R"({"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true})";
  }
  return files;
}

std::map<std::string, std::string> TinyXlmRoberta() {
  Shapes shapes;
  for (const auto& [name, shape] : EncoderShapes(false)) shapes["roberta." + name] = shape;
  shapes["roberta.embeddings.position_embeddings.weight"] = {34, 32};
  AddLinear(shapes, "classifier.dense", {32, 32});
  AddLinear(shapes, "classifier.out_proj", {1, 32});
  nlohmann::json tokenizer = nlohmann::json::parse(R"({
    "added_tokens": [{"id": 0, "content": "<s>", "special": true},
                     {"id": 2, "content": "</s>", "special": true}],
    "pre_tokenizer": {"pretokenizers": [{"type": "WhitespaceSplit"}, {"type": "Metaspace"}]},
    "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
    "model": {"unk_id": 3, "vocab": [
      ["<s>", 0], ["<pad>", 0], ["</s>", 0], ["<unk>", 0], ["▁", -1], ["a", -3], ["b", -3],
      ["▁a", -2], ["ab", -2], ["▁ab", -9], ["<", -3], ["s", -3], [">", -3]]}})");
  tokenizer["normalizer"] = {{"type", "Precompiled"}, {"precompiled_charsmap", CharsMapForA()}};
  return {{"config.json",
           R"({"architectures": ["XLMRobertaForSequenceClassification"], "vocab_size": 64,
               "max_position_embeddings": 34, "pad_token_id": 1, "num_labels": 1, "hidden_size": 32,
               "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1})"},
          {"tokenizer.json", tokenizer.dump()},
          {"model.safetensors", SafetensorsOf(shapes)}};
}

}  // namespace drover::test
