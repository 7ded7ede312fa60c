#include "tests/support/models.h"

#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace drover::test {
namespace {

constexpr int kWidth = 64;

struct TestVocabulary {
  std::vector<std::string> texts = {"<unk>",        "<s>",        "</s>",
                                    "<|im_start|>", "<|im_end|>", "<think>"};
  std::vector<int32_t> types = {LLAMA_TOKEN_TYPE_UNKNOWN, LLAMA_TOKEN_TYPE_CONTROL,
                                LLAMA_TOKEN_TYPE_CONTROL, LLAMA_TOKEN_TYPE_CONTROL,
                                LLAMA_TOKEN_TYPE_CONTROL, LLAMA_TOKEN_TYPE_USER_DEFINED};

  TestVocabulary() {
    for (int byte = 0; byte < 256; ++byte)
      Id(absl::StrFormat("<0x%02X>", byte), LLAMA_TOKEN_TYPE_BYTE);
    Id(" ");
  }

  size_t Id(const std::string& piece, llama_token_type type = LLAMA_TOKEN_TYPE_NORMAL) {
    const std::string text = absl::StrReplaceAll(piece, {{" ", "▁"}});
    const size_t id = std::ranges::find(texts, text) - texts.begin();
    if (id == texts.size()) {
      texts.push_back(text);
      types.push_back(type);
    }
    return id;
  }
};

void DescribeTestModel(const TestModel& model, const TestVocabulary& vocabulary,
                       gguf_context* file) {
  gguf_set_val_str(file, "general.architecture", model.architecture.c_str());
  gguf_set_val_u32(file, "llama.context_length", model.context);
  gguf_set_val_u32(file, "llama.embedding_length", kWidth);
  gguf_set_val_u32(file, "llama.feed_forward_length", kWidth);
  gguf_set_val_u32(file, "llama.block_count", model.script.empty() ? 2 : 1);
  gguf_set_val_u32(file, "llama.attention.head_count", 2);
  gguf_set_val_f32(file, "llama.attention.layer_norm_rms_epsilon", 1e-6F);
  gguf_set_val_str(file, "tokenizer.ggml.model", "llama");
  std::vector<const char*> texts;
  texts.reserve(vocabulary.texts.size());
  for (const std::string& text : vocabulary.texts) texts.push_back(text.c_str());
  gguf_set_arr_str(file, "tokenizer.ggml.tokens", texts.data(), texts.size());
  gguf_set_arr_data(file, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, vocabulary.types.data(),
                    texts.size());
  gguf_set_val_bool(file, "tokenizer.ggml.add_bos_token", model.add_bos);
  gguf_set_val_bool(file, "tokenizer.ggml.add_space_prefix", model.add_space_prefix);
  if (!model.chat_template.empty())
    gguf_set_val_str(file, "tokenizer.chat_template", model.chat_template.c_str());
}

std::string SafetensorsOf(const std::map<std::string, std::vector<size_t>>& shapes) {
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

}  // namespace

std::string TestModel::Write(const std::string& path) const {
  TestVocabulary vocabulary;
  for (const std::string& piece : controls) vocabulary.Id(piece, LLAMA_TOKEN_TYPE_CONTROL);
  std::vector<std::string> states = {""};
  for (const auto& [from, to] : script) {
    vocabulary.Id(to);
    if (std::ranges::count(states, from) == 0) states.push_back(from);
  }
  const auto size = std::ssize(vocabulary.texts);
  const gguf_context_ptr file(gguf_init_empty());
  DescribeTestModel(*this, vocabulary, file.get());

  const ggml_context_ptr memory(ggml_init({.mem_size = 4 << 20}));
  std::mt19937 random(seed);
  const auto add = [&](const std::string& name, int64_t rows) {
    ggml_tensor* tensor = ggml_new_tensor_2d(memory.get(), GGML_TYPE_F32, kWidth, rows);
    const std::span<float> values(static_cast<float*>(tensor->data), kWidth * rows);
    for (float& value : values) {
      value = rows == 1 ? 1 : script.empty() ? std::normal_distribution<float>(0, 0.2F)(random) : 0;
    }
    gguf_add_tensor(file.get(), ggml_set_name(tensor, (name + ".weight").c_str()));
    return values;
  };
  const std::span<float> embeddings = add("token_embd", size);
  const std::span<float> output = add("output", size);
  add("output_norm", 1);
  for (int layer = 0; layer < (script.empty() ? 2 : 1); ++layer) {
    for (const char* name : {"attn_norm", "ffn_norm"})
      add(absl::StrCat("blk.", layer, ".", name), 1);
    for (const char* name :
         {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      add(absl::StrCat("blk.", layer, ".", name), kWidth);
    }
  }

  // A token's embedding is the one-hot of its state, which the layer of zeros passes through.
  if (!script.empty()) {
    std::vector<size_t> state_of(size);
    for (size_t state = 1; state < states.size(); ++state)
      state_of[vocabulary.Id(states[state])] = state;
    for (size_t id = 0; id < state_of.size(); ++id) embeddings[id * kWidth + state_of[id]] = 1;
  }
  for (const auto& [from, to] : script) {
    output[vocabulary.Id(to) * kWidth + (std::ranges::find(states, from) - states.begin())] = 8;
  }
  if (!gguf_write_to_file(file.get(), path.c_str(), false))
    throw std::runtime_error("cannot write " + path);
  return path;
}

TestModel Says(const std::vector<std::string>& pieces) {
  TestModel model;
  std::string last;
  for (const std::string& piece : pieces)
    model.script.emplace_back(std::exchange(last, piece), piece);
  model.script.emplace_back(last, "<|im_end|>");
  return model;
}

TestModel Babbler() {
  TestModel model;
  for (const char* word : {" ant", " bee", " cow", " dog", " elk", " fox", " gnu", " hen", " ibis",
                           " jay", " kid", " lynx", " mole", " newt", " öwl", " 猫"}) {
    model.script.emplace_back("", word);
  }
  return model;
}

std::map<std::string, std::string> TinyRepository(bool sentence_piece) {
  const std::string layer = "model.layers.0.";
  return {
      {"config.json",
       R"({"architectures": ["LlamaForCausalLM"], "vocab_size": 288, "hidden_size": 64,
             "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2,
             "max_position_embeddings": 512, "tie_word_embeddings": true, "rope_scaling": null})"},
      {"tokenizer.json", TinyTokenizer(sentence_piece).dump()},
      {"tokenizer_config.json",
       R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": "{{ messages[0].content }}"})"},
      {"model.safetensors", SafetensorsOf({{"model.embed_tokens.weight", {288, 64}},
                                           {"model.norm.weight", {64}},
                                           {layer + "input_layernorm.weight", {64}},
                                           {layer + "post_attention_layernorm.weight", {64}},
                                           {layer + "self_attn.q_proj.weight", {64, 64}},
                                           {layer + "self_attn.k_proj.weight", {32, 64}},
                                           {layer + "self_attn.v_proj.weight", {32, 64}},
                                           {layer + "self_attn.o_proj.weight", {64, 64}},
                                           {layer + "mlp.gate_proj.weight", {96, 64}},
                                           {layer + "mlp.up_proj.weight", {96, 64}},
                                           {layer + "mlp.down_proj.weight", {64, 96}}})}};
}

}  // namespace drover::test
