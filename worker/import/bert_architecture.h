// How BERT and DistilBERT in the `transformers` layout map to GGUF.
#pragma once

#include <llama.h>
#include <filesystem>
#include <string>
#include <vector>
#include "worker/import/mapping.h"

namespace drover {

struct BertShape {
  bool distilled = false;
  int vocabulary = 0;
  int context = 0;
  int layers = 0;
  int width = 0;
  int feed_forward = 0;
  int heads = 0;
  int token_types = 0;
  float norm_epsilon = 0;
  enum llama_pooling_type pooling = LLAMA_POOLING_TYPE_NONE;
  std::vector<std::string> labels;  // The labels of the classification head, if any.
};

// `architecture` is the model's class in config.json. The pooling type comes from the
// sentence-transformers files in `folder`. Rejects settings that libllama does not support.
absl::StatusOr<BertShape> ReadBertShape(const std::filesystem::path& folder,
                                        const std::string& architecture, const Json& config);

void DescribeBert(const BertShape& shape, gguf_context* metadata);

absl::StatusOr<std::vector<OutputTensor>> MapBertTensors(const BertShape& shape,
                                                         const TensorIndex& stored);

}  // namespace drover
