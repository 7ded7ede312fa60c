#include "tests/support/models.h"

#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace drover::test {
namespace {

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
  const auto key = [&](const char* name) { return absl::StrCat(model.architecture, ".", name); };
  gguf_set_val_str(file, "general.architecture", model.architecture.c_str());
  gguf_set_val_u32(file, key("context_length").c_str(), model.context);
  gguf_set_val_u32(file, key("embedding_length").c_str(), model.width);
  gguf_set_val_u32(file, key("feed_forward_length").c_str(), model.width);
  gguf_set_val_u32(file, key("block_count").c_str(), model.script.empty() ? 2 : 1);
  gguf_set_val_u32(file, key("attention.head_count").c_str(), model.heads);
  gguf_set_val_u32(file, key("attention.head_count_kv").c_str(), 2);
  if (model.experts > 0) {
    gguf_set_val_u32(file, key("expert_count").c_str(), model.experts);
    gguf_set_val_u32(file, key("expert_used_count").c_str(), 2);
  }
  for (const auto& [name, value] : model.numbers) gguf_set_val_f32(file, name.c_str(), value);
  if (!model.causal) gguf_set_val_bool(file, key("attention.causal").c_str(), false);
  gguf_set_val_f32(file, key("attention.layer_norm_rms_epsilon").c_str(), 1e-6F);
  if (model.architecture == "gemma3") {
    gguf_set_val_u32(file, "gemma3.attention.sliding_window", 24);
    gguf_set_val_u32(file, "gemma3.attention.sliding_window_pattern", 2);
  }
  if (model.architecture == "lfm2") {
    const std::array<int32_t, 2> heads = {0, 2};
    gguf_set_arr_data(file, "lfm2.attention.head_count_kv", GGUF_TYPE_INT32, heads.data(),
                      heads.size());
    gguf_set_val_u32(file, "lfm2.shortconv.l_cache", 3);
  }
  if (model.architecture == "qwen2vl") {
    const std::array<int32_t, 4> sections = {4, 6, 6, 0};
    gguf_set_arr_data(file, "qwen2vl.rope.dimension_sections", GGUF_TYPE_INT32, sections.data(),
                      sections.size());
  }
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

// Norms, routers and convolutions stay in F32, as in real files.
const ggml_tensor* Stored(const ggml_tensor* tensor, ggml_type type, ggml_context* memory) {
  if (type == GGML_TYPE_F32 || std::min(tensor->ne[0], tensor->ne[1]) < 32) return tensor;
  ggml_tensor* stored = ggml_new_tensor(memory, type, GGML_MAX_DIMS, tensor->ne);
  ggml_quantize_chunk(type, static_cast<const float*>(tensor->data), stored->data, 0,
                      ggml_nrows(tensor), tensor->ne[0], nullptr);
  return ggml_set_name(stored, tensor->name);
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

  const ggml_context_ptr memory(ggml_init({.mem_size = 16 << 20}));
  std::mt19937 random(seed);
  // Scale the weights down for wider models, so that activations keep the same magnitude.
  const float spread = 1.6F / std::sqrt(static_cast<float>(width));
  std::vector<ggml_tensor*> tensors;
  const auto add = [&](const std::string& name, int64_t rows, int64_t length = 0,
                       int64_t planes = 1, const char* kind = ".weight") {
    ggml_tensor* tensor =
        ggml_new_tensor_3d(memory.get(), GGML_TYPE_F32, length > 0 ? length : width, rows, planes);
    const std::span<float> values(static_cast<float*>(tensor->data), ggml_nelements(tensor));
    for (float& value : values) {
      value = rows == 1        ? 1
              : script.empty() ? std::normal_distribution<float>(0, spread)(random)
                               : 0;
    }
    tensors.push_back(ggml_set_name(tensor, (name + kind).c_str()));
    return values;
  };
  const std::span<float> embeddings = add("token_embd", size);
  const std::span<float> output = add("output", size);
  add(architecture == "lfm2" ? "token_embd_norm" : "output_norm", 1);
  for (int layer = 0; layer < (script.empty() ? 2 : 1); ++layer) {
    const auto add_all = [&](std::initializer_list<const char*> names, int64_t rows, int64_t length,
                             int64_t planes = 1) {
      for (const char* name : names)
        add(absl::StrCat("blk.", layer, ".", name), rows, length, planes);
    };
    add_all({"attn_norm", "ffn_norm"}, 1, width);
    if (architecture == "lfm2" && layer == 0) {
      add_all({"shortconv.conv"}, width, 3);
      add_all({"shortconv.in_proj"}, int64_t{3} * width, width);
      add_all({"shortconv.out_proj"}, width, width);
    } else {
      add_all({"attn_q"}, width, width);
      add_all({"attn_k", "attn_v"}, 2 * width / heads, width);
      add_all({"attn_output"}, width, width);
      if (architecture == "qwen2vl") {
        add(absl::StrCat("blk.", layer, ".attn_q"), 1, width, 1, ".bias");
        for (const char* name : {".attn_k", ".attn_v"})
          add(absl::StrCat("blk.", layer, name), 1, 2 * width / heads, 1, ".bias");
      }
      if (architecture == "gemma3" || architecture == "lfm2")
        add_all({"attn_q_norm", "attn_k_norm"}, 1, width / heads);
    }
    if (experts > 0) {
      add_all({"ffn_gate_inp"}, experts, width);
      add_all({"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}, width, width, experts);
    } else {
      add_all({"ffn_gate", "ffn_up", "ffn_down"}, width, width);
    }
    if (architecture == "gemma3") add_all({"post_attention_norm", "post_ffw_norm"}, 1, width);
  }

  // Each token's embedding is a one-hot vector of its state in the script. The only layer has zero
  // weights, so it passes that vector through to the output matrix.
  if (!script.empty()) {
    std::vector<size_t> state_of(size);
    for (size_t state = 1; state < states.size(); ++state)
      state_of[vocabulary.Id(states[state])] = state;
    for (size_t id = 0; id < state_of.size(); ++id) embeddings[id * width + state_of[id]] = 1;
  }
  for (const auto& [from, to] : script) {
    output[vocabulary.Id(to) * width + (std::ranges::find(states, from) - states.begin())] = 8;
  }
  for (const ggml_tensor* tensor : tensors)
    gguf_add_tensor(file.get(), Stored(tensor, type, memory.get()));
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

}  // namespace drover::test
