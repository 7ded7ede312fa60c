#include "worker/import/llama_architecture.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/mapping.h"

namespace drover {
namespace {

// Llama 3's RoPE scaling divides the low frequencies by `factor`, keeps the high ones, and
// interpolates between them.
std::vector<float> Llama3Divisors(const Json& rope, const LlamaShape& shape) {
  const double factor = MemberOr(rope, "factor", 8.0);
  const double low = MemberOr(rope, "low_freq_factor", 1.0);
  const double high = MemberOr(rope, "high_freq_factor", 4.0);
  const double trained = MemberOr(rope, "original_max_position_embeddings", 8192.0);
  std::vector<float> divisors;
  for (int i = 0; i < shape.head_size; i += 2) {
    const double period =
        2 * std::numbers::pi * std::pow(shape.rope_base, static_cast<double>(i) / shape.head_size);
    const double kept = std::clamp((trained / period - low) / (high - low), 0.0, 1.0);
    divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / factor)));
  }
  return divisors;
}

absl::Status ReadRope(const Json& config, LlamaShape& shape) {
  const Json& scaling = Member(config, "rope_scaling");
  const Json& rope = scaling.is_null() ? Member(config, "rope_parameters") : scaling;
  shape.rope_base = MemberOr(rope, "rope_theta", MemberOr(config, "rope_theta", 10000.0F));
  const auto type = MemberOr(rope, "rope_type", MemberOr<std::string>(rope, "type", "default"));
  if (type == "linear") {
    shape.rope_linear_factor = rope.at("factor").get<float>();
  } else if (type == "llama3") {
    shape.rope_divisors = Llama3Divisors(rope, shape);
  } else if (type != "default") {
    return CannotImport("the rope scaling " + Quoted(type));
  }
  if (MemberOr(config, "rope_interleaved", false) ||
      MemberOr(rope, "partial_rotary_factor", MemberOr(config, "partial_rotary_factor", 1.0)) !=
          1) {
    return CannotImport("an interleaved or partial rope");
  }
  return absl::OkStatus();
}

// Permutes the rows of a Q or K matrix for RoPE. `transformers` pairs the two halves of a head, and
// libllama pairs adjacent dimensions.
std::vector<float> InterleaveHalves(const std::vector<float>& values, int64_t rows, int head_size) {
  const int64_t columns = std::ssize(values) / rows;
  std::vector<float> out(values.size());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t within = row % head_size;
    const int64_t from = row - within + within / 2 + within % 2 * (head_size / 2);
    std::copy_n(values.begin() + from * columns, columns, out.begin() + row * columns);
  }
  return out;
}

std::vector<TensorRule> LlamaRules(const LlamaShape& s) {
  const int64_t queries = int64_t{s.heads} * s.head_size;
  const int64_t keys = int64_t{s.kv_heads} * s.head_size;
  decltype(TensorRule::rearrange) interleave;
  if (s.rope_pairs_adjacent) {
    interleave = [head_size = s.head_size](const std::vector<float>& values, int64_t rows) {
      return InterleaveHalves(values, rows, head_size);
    };
  }
  std::vector<TensorRule> rules = {
      {"model.embed_tokens.weight", "token_embd.weight", {s.vocabulary, s.width}},
      {"model.norm.weight", "output_norm.weight", {s.width}}};
  if (s.pooling == LLAMA_POOLING_TYPE_NONE)
    rules.push_back(
        {"lm_head.weight", "output.weight", {s.vocabulary, s.width}, nullptr, !s.tied_output});
  std::vector<TensorRule> layer = {{"input_layernorm", "attn_norm", {s.width}},
                                   {"self_attn.q_proj", "attn_q", {queries, s.width}, interleave},
                                   {"self_attn.k_proj", "attn_k", {keys, s.width}, interleave},
                                   {"self_attn.v_proj", "attn_v", {keys, s.width}},
                                   {"self_attn.o_proj", "attn_output", {s.width, queries}},
                                   {"post_attention_layernorm", "ffn_norm", {s.width}},
                                   {"mlp.gate_proj", "ffn_gate", {s.feed_forward, s.width}},
                                   {"mlp.up_proj", "ffn_up", {s.feed_forward, s.width}},
                                   {"mlp.down_proj", "ffn_down", {s.width, s.feed_forward}}};
  if (s.head_norms) {
    layer.push_back({"self_attn.q_norm", "attn_q_norm", {s.head_size}});
    layer.push_back({"self_attn.k_norm", "attn_k_norm", {s.head_size}});
  }
  for (int i = 0; i < s.layers; ++i) {
    for (const TensorRule& rule : layer) {
      const std::string from = absl::StrCat("model.layers.", i, ".", rule.from);
      const std::string to = absl::StrCat("blk.", i, ".", rule.to);
      rules.push_back({from + ".weight", to + ".weight", rule.shape, rule.rearrange});
      if (rule.shape.size() == 2) {
        rules.push_back({from + ".bias", to + ".bias", {rule.shape[0]}, rule.rearrange, false});
      }
    }
  }
  return rules;
}

}  // namespace

absl::StatusOr<LlamaShape> ReadLlamaShape(const Json& config) {
  if (const auto act = MemberOr<std::string>(config, "hidden_act", "silu"); act != "silu") {
    return CannotImport("the activation " + Quoted(act));
  }
  SizeReader size{config};
  LlamaShape shape;
  shape.vocabulary = size("vocab_size", 0, 1 << 22);
  shape.context = size("max_position_embeddings", 2048, 1 << 30);
  shape.layers = size("num_hidden_layers", 0, 512);
  shape.width = size("hidden_size", 0, 1 << 20);
  shape.feed_forward = size("intermediate_size", 0, 1 << 20);
  shape.heads = size("num_attention_heads", 0, 4096);
  shape.kv_heads = size("num_key_value_heads", shape.heads, 4096);
  shape.head_size = size("head_dim", shape.width / shape.heads, 4096);
  RETURN_IF_ERROR(size.status);
  if (shape.head_size % 2 != 0) return CannotImport("an odd head size");
  shape.norm_epsilon = MemberOr(config, "rms_norm_eps", 1e-6F);
  shape.tied_output = MemberOr(config, "tie_word_embeddings", false);
  RETURN_IF_ERROR(ReadRope(config, shape));
  return shape;
}

void DescribeLlama(const std::string& architecture, const LlamaShape& shape,
                   gguf_context* metadata) {
  const auto key = [&](const char* name) { return absl::StrCat(architecture, ".", name); };
  gguf_set_val_str(metadata, "general.architecture", architecture.c_str());
  gguf_set_val_u32(metadata, key("vocab_size").c_str(), shape.vocabulary);
  gguf_set_val_u32(metadata, key("context_length").c_str(), shape.context);
  gguf_set_val_u32(metadata, key("block_count").c_str(), shape.layers);
  gguf_set_val_u32(metadata, key("embedding_length").c_str(), shape.width);
  gguf_set_val_u32(metadata, key("feed_forward_length").c_str(), shape.feed_forward);
  gguf_set_val_u32(metadata, key("attention.head_count").c_str(), shape.heads);
  gguf_set_val_u32(metadata, key("attention.head_count_kv").c_str(), shape.kv_heads);
  gguf_set_val_u32(metadata, key("attention.key_length").c_str(), shape.head_size);
  gguf_set_val_u32(metadata, key("attention.value_length").c_str(), shape.head_size);
  gguf_set_val_f32(metadata, key("attention.layer_norm_rms_epsilon").c_str(), shape.norm_epsilon);
  gguf_set_val_u32(metadata, key("rope.dimension_count").c_str(), shape.head_size);
  gguf_set_val_f32(metadata, key("rope.freq_base").c_str(), shape.rope_base);
  if (shape.pooling != LLAMA_POOLING_TYPE_NONE)
    gguf_set_val_u32(metadata, key("pooling_type").c_str(), shape.pooling);
  if (shape.rope_linear_factor > 0) {
    gguf_set_val_str(metadata, key("rope.scaling.type").c_str(), "linear");
    gguf_set_val_f32(metadata, key("rope.scaling.factor").c_str(), shape.rope_linear_factor);
  }
}

absl::StatusOr<std::vector<OutputTensor>> MapLlamaTensors(const LlamaShape& shape,
                                                          const TensorIndex& stored) {
  // An embedding model is usually saved without its LM head, and so without the prefix "model.".
  const std::string prefix = stored.contains("embed_tokens.weight") ? "model." : "";
  TensorIndex prefixed;
  for (const auto& [name, tensor] : stored) prefixed.emplace(prefix + name, tensor);
  ASSIGN_OR_RETURN(
      std::vector<OutputTensor> tensors,
      MapTensors(LlamaRules(shape), prefixed, {"rotary_emb.inv_freq", "lm_head.weight"}));
  if (!shape.rope_divisors.empty()) {
    tensors.push_back({"rope_freqs.weight", std::ssize(shape.rope_divisors), 1,
                       [divisors = shape.rope_divisors] { return divisors; }});
  }
  return tensors;
}

}  // namespace drover
