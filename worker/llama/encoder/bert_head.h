#pragma once

#include <ggml.h>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "lib/process/fd.h"

namespace drover {

// The input embeddings and classification head of a BERT classifier or cross-encoder. They are
// computed here because libllama gets both wrong: its graph gives every token the token type 0, and
// its head uses tanh where DistilBERT has ReLU.
class BertHead {
 public:
  // `path` must be a GGUF file that libllama has already loaded, and so validated.
  static absl::StatusOr<std::unique_ptr<BertHead>> Read(const std::string& path);

  int outputs() const { return static_cast<int>(output_.bias.size()); }
  bool has_types() const { return !second_type_.empty(); }

  // Writes the input embedding for token `id` to `out`. With `second`, it is adjusted so that the
  // token has type 1 once the graph has added type 0. Needs has_types().
  absl::Status Embed(int32_t id, bool second, float* out) const;
  // Computes the logits from the final hidden state of the first ([CLS]) token.
  std::vector<float> Apply(std::span<const float> state) const;

 private:
  struct Layer {
    std::vector<float> Apply(std::span<const float> in) const;

    std::vector<float> weights;  // A row for each output.
    std::vector<float> bias;
  };

  BertHead() = default;
  absl::Status ReadValues(ggml_type type, size_t offset, std::span<float> out) const;

  Fd file_;
  ggml_type token_type_ = GGML_TYPE_F32;
  size_t token_offset_ = 0;
  std::vector<float> second_type_;  // The embedding of token type 1 minus that of type 0.
  bool relu_ = false;
  Layer pooler_;
  Layer output_;
};

}  // namespace drover
