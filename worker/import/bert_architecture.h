// How BERT, DistilBERT, RoBERTa and XLM-R in the `transformers` layout map to GGUF.
#pragma once

#include <llama.h>
#include <filesystem>
#include <string>
#include <vector>
#include "worker/import/mapping.h"

namespace drover {

// XLM-R is a RoBERTa with another tokenizer.
enum class BertFamily { kBert, kDistilBert, kRoberta };

struct BertShape {
  BertFamily family = BertFamily::kBert;
  int vocabulary = 0;
  int positions = 0;
  int first_position = 0;  // RoBERTa does not use the positions up to its padding token's id.
  int layers = 0;
  int width = 0;
  int feed_forward = 0;
  int heads = 0;
  int token_types = 0;
  int used_token_types = 0;  // 1 if the tokenizer gives both texts of a pair type 0.
  float norm_epsilon = 0;
  enum llama_pooling_type pooling = LLAMA_POOLING_TYPE_NONE;
  std::vector<std::string> labels;  // The labels of the classification head, if any.
};

// The pooling type comes from the sentence-transformers files in `folder`, unless the model
// `classifies`. Rejects settings that libllama does not support.
absl::StatusOr<BertShape> ReadBertShape(const std::filesystem::path& folder, BertFamily family,
                                        bool classifies, const Json& config);

void DescribeBert(const BertShape& shape, gguf_context* metadata);

absl::StatusOr<std::vector<OutputTensor>> MapBertTensors(const BertShape& shape,
                                                         const TensorIndex& stored);

}  // namespace drover
