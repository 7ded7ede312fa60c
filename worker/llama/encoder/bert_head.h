#pragma once

#include <ggml.h>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "lib/process/fd.h"

namespace drover {

// The two ends of a BERT classifier or cross-encoder, which libllama gets wrong: its graph gives
// every token type 0, and it uses tanh where DistilBERT has ReLU.
class BertHead {
 public:
  // `path` is a GGUF file that libllama has loaded, and so has checked.
  static absl::StatusOr<std::unique_ptr<BertHead>> Read(const std::string& path);

  int outputs() const { return static_cast<int>(output_.bias.size()); }
  bool has_types() const { return !second_type_.empty(); }

  // What to give the graph for a token, so that it ends up with the right type. Needs has_types().
  absl::Status Embed(int32_t id, bool second, float* out) const;
  // The logits for the first token's last state.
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
  std::vector<float> second_type_;  // Its row less that of the first type.
  bool relu_ = false;
  Layer pooler_;
  Layer output_;
};

}  // namespace drover
