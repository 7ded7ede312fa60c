#include "tests/support/models.h"

#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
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
  if (!model.causal) gguf_set_val_bool(file, "llama.attention.causal", false);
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

}  // namespace drover::test
