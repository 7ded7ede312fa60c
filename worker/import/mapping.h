// Shared helpers for mapping an architecture's settings and tensors to GGUF.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>
#include "worker/import/gguf_writer.h"
#include "worker/import/json_file.h"
#include "worker/import/safetensors.h"

namespace drover {

// Refuses a feature. The status is UNIMPLEMENTED, to which Import() adds advice for the model.
absl::Status CannotImport(std::string_view what);

// Reads sizes from config.json, and keeps the first error.
struct SizeReader {
  int operator()(std::string_view key, int64_t fallback, int64_t most);

  const Json& config;
  absl::Status status;
};

struct TensorRule {
  std::string from;
  std::string to;
  std::vector<int64_t> shape;  // Outermost first.
  std::function<std::vector<float>(const std::vector<float>& values, int64_t rows)> rearrange;
  bool required = true;
  bool exact = false;  // Never quantized.
};

// Rejects a tensor that is missing or has the wrong shape. Also rejects an unknown tensor, unless
// its name contains one of `ignored`.
absl::StatusOr<std::vector<OutputTensor>> MapTensors(const std::vector<TensorRule>& rules,
                                                     const TensorIndex& stored,
                                                     const std::vector<std::string_view>& ignored);

}  // namespace drover
