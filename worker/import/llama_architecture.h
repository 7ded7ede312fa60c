// How Llama and the models with its tensors, such as Mistral and Qwen, map from the `transformers`
// layout to GGUF.
#pragma once

#include <gguf.h>
#include <llama.h>

#include <string>
#include <vector>

#include "worker/import/gguf_writer.h"
#include "worker/import/json_file.h"
#include "worker/import/safetensors.h"

namespace drover {

struct LlamaShape {
  int vocabulary = 0;
  int context = 0;
  int layers = 0;
  int width = 0;
  int feed_forward = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float norm_epsilon = 0;
  bool tied_output = false;
  float rope_base = 0;
  float rope_linear_factor = 0;      // 0 for none.
  std::vector<float> rope_divisors;  // For each frequency, under Llama 3's scaling.
  // Whether libllama's RoPE for the architecture pairs adjacent dimensions. For Qwen, it pairs the
  // two halves of a head, as `transformers` does.
  bool rope_pairs_adjacent = true;
  bool head_norms = false;  // Qwen 3 normalizes each head of Q and K.
  enum llama_pooling_type pooling = LLAMA_POOLING_TYPE_NONE;  // Of an embedding model.
};

// Rejects settings that libllama does not support.
absl::StatusOr<LlamaShape> ReadLlamaShape(const Json& config);

void DescribeLlama(const std::string& architecture, const LlamaShape& shape,
                   gguf_context* metadata);

// Rejects a tensor that is missing, unknown or of the wrong shape.
absl::StatusOr<std::vector<OutputTensor>> MapLlamaTensors(const LlamaShape& shape,
                                                          const TensorIndex& stored);

}  // namespace drover
