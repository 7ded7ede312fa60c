#include "worker/llama/base/footprint.h"

#include <ggml-cpp.h>
#include <gguf.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "lib/download/digest.h"
#include "worker/llama/base/gguf_file.h"

namespace drover {
namespace {

constexpr double kHalfBytes = 2;  // The KV cache is f16.
constexpr double kFloatBytes = 4;
constexpr double kMaxLayers = 4096;

// The numbers that a GGUF file gives for its architecture, such as "llama.block_count".
class Shape {
 public:
  Shape(const gguf_context* gguf, std::string architecture)
      : gguf_(gguf), architecture_(std::move(architecture)) {}

  // Some models have a value for each layer.
  double Get(std::string_view name, double fallback = 0, size_t layer = 0) const {
    const int64_t key = Find(name);
    if (key < 0) return fallback;
    const gguf_type type = gguf_get_kv_type(gguf_, key);
    if (type == GGUF_TYPE_UINT32) return gguf_get_val_u32(gguf_, key);
    if (type == GGUF_TYPE_BOOL) return gguf_get_val_bool(gguf_, key) ? 1 : 0;
    if (type != GGUF_TYPE_ARRAY || layer >= gguf_get_arr_n(gguf_, key)) return fallback;
    const gguf_type items = gguf_get_arr_type(gguf_, key);
    if (items != GGUF_TYPE_INT32 && items != GGUF_TYPE_UINT32) return fallback;
    return static_cast<const uint32_t*>(gguf_get_arr_data(gguf_, key))[layer];
  }

  // The values that a layer caches for each token. 0 if it is recurrent.
  double KvValues(size_t layer) const {
    const double heads = Get("attention.head_count", 0, layer);
    // Qwen3-Next and Qwen3.5 have attention only in the last of every few layers.
    const auto interval =
        static_cast<size_t>(Get("full_attention_interval", architecture_ == "qwen3next" ? 4 : 1));
    if (heads == 0 || (interval > 1 && (layer + 1) % interval != 0)) return 0;
    const double head_size = Get("embedding_length") / heads;
    // With multi-head latent attention, the values are a part of the keys.
    const double value =
        Find("attention.key_length_mla") >= 0 ? 0 : Get("attention.value_length", head_size);
    return Get("attention.head_count_kv", heads, layer) *
           (Get("attention.key_length", head_size) + value);
  }

  // The values in a recurrent layer's state: Mamba's and DeltaNet's, LFM2's or RWKV's.
  double StateValues() const {
    const double inner = Get("ssm.inner_size");
    const double state = Get("ssm.state_size");
    return (Get("ssm.conv_kernel", 1) - 1) * (inner + 2 * Get("ssm.group_count") * state) +
           inner * state +
           Get("embedding_length") * (Get("shortconv.l_cache", 1) - 1 + Get("wkv.head_size"));
  }

  // The values of a token that are alive at once in the widest layer.
  double Activations(size_t layer) const {
    const double experts = Get("expert_used_count");
    const double dense = Get("feed_forward_length", 0, layer);
    const double width = Get("embedding_length");
    return 3 * std::max(dense, experts * Get("expert_feed_forward_length", dense, layer)) +
           (4 + experts) * width;
  }

 private:
  int64_t Find(std::string_view name) const {
    return gguf_find_key(gguf_, absl::StrCat(architecture_, ".", name).c_str());
  }

  const gguf_context* gguf_;
  std::string architecture_;
};

// Limited, so that a damaged file cannot make the daemon's products overflow.
uint64_t Bytes(double bytes) { return static_cast<uint64_t>(std::clamp(bytes, 0.0, 4e9)); }

uint64_t CountParameters(const gguf_context* gguf) {
  uint64_t count = 0;
  for (int64_t i = 0; i < gguf_get_n_tensors(gguf); ++i) {
    const ggml_type type = gguf_get_tensor_type(gguf, i);
    count += gguf_get_tensor_size(gguf, i) / ggml_type_size(type) * ggml_blck_size(type);
  }
  return count;
}

std::string QuantizationOf(const gguf_context* gguf) {
  // By llama_ftype.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"F32",   "F16",     "Q4_0",   "Q4_1",   "",       "",        "",       "Q8_0",   "Q5_0",
       "Q5_1",  "Q2_K",    "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S",  "Q4_K_M", "Q5_K_S", "Q5_K_M",
       "Q6_K",  "IQ2_XXS", "IQ2_XS", "Q2_K_S", "IQ3_XS", "IQ3_XXS", "IQ1_S",  "IQ4_NL", "IQ3_S",
       "IQ3_M", "IQ2_S",   "IQ2_M",  "IQ4_XS", "IQ1_M",  "BF16",    "",       "",       "",
       "TQ1_0", "TQ2_0",   "MXFP4",  "NVFP4",  "Q1_0"});
  const auto type = static_cast<size_t>(Shape(gguf, "general").Get("file_type", kNames.size()));
  return type < kNames.size() ? std::string(kNames[type]) : "";
}

gguf_context_ptr ReadHeader(const std::filesystem::path& path) {
  return gguf_context_ptr(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
}

}  // namespace

wire::Footprint FootprintOf(const std::filesystem::path& path) {
  wire::Footprint footprint;
  const gguf_context_ptr gguf = ReadHeader(path);
  for (const std::filesystem::path& part : PartsOfModel(path)) {
    footprint.set_weight_bytes(footprint.weight_bytes() + FileStamp::Of(part).size);
    const gguf_context_ptr later = part == path ? nullptr : ReadHeader(part);
    if (const gguf_context* header = (part == path ? gguf : later).get())
      footprint.set_parameters(footprint.parameters() + CountParameters(header));
  }
  footprint.set_modified(absl::ToUnixSeconds(FileStamp::Of(path).modified));
  const int64_t named = gguf ? gguf_find_key(gguf.get(), "general.architecture") : -1;
  if (named < 0 || gguf_get_kv_type(gguf.get(), named) != GGUF_TYPE_STRING) return footprint;
  const Shape shape(gguf.get(), gguf_get_val_str(gguf.get(), named));
  footprint.set_architecture(gguf_get_val_str(gguf.get(), named));
  footprint.set_quantization(QuantizationOf(gguf.get()));

  // The last layers may be only for multi-token prediction, or reuse an earlier layer's cache.
  const double layers = std::clamp(shape.Get("block_count") - shape.Get("nextn_predict_layers") -
                                       shape.Get("attention.shared_kv_layers"),
                                   0.0, kMaxLayers);
  double kv = 0;
  double state = 0;
  double activations = 0;
  for (size_t layer = 0; layer < static_cast<size_t>(layers); ++layer) {
    const double values = shape.KvValues(layer);
    kv += values;
    if (values == 0) state += shape.StateValues();
    activations = std::max(activations, shape.Activations(layer));
  }
  const int64_t tokens = gguf_find_key(gguf.get(), "tokenizer.ggml.tokens");
  const bool listed = tokens >= 0 && gguf_get_kv_type(gguf.get(), tokens) == GGUF_TYPE_ARRAY;
  const bool causal = shape.Get("attention.causal", 1) != 0;
  footprint.set_encoder(!causal || shape.Get("pooling_type") != 0);
  footprint.set_kv_bytes_per_token(causal ? Bytes(kHalfBytes * kv) : 0);
  footprint.set_state_bytes_per_slot(Bytes(kFloatBytes * state));
  footprint.set_activation_bytes_per_token(Bytes(kFloatBytes * activations));
  footprint.set_logit_bytes_per_token(listed ? sizeof(float) * gguf_get_arr_n(gguf.get(), tokens)
                                             : 0);
  footprint.set_trained_context(static_cast<uint64_t>(shape.Get("context_length")));
  return footprint;
}

}  // namespace drover
