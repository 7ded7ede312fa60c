#pragma once

#include <gguf.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/import/import.h"

namespace drover {

struct OutputTensor {
  std::string name;
  int64_t columns;
  int64_t rows;  // 1 for a vector.
  std::function<absl::StatusOr<std::vector<float>>()> values;
  bool exact = false;  // Stays F32.
  // For a convolution's kernel: the three dimensions in `columns`, innermost first.
  std::vector<int64_t> kernel;
};

void SetStrings(gguf_context* metadata, const char* key, const std::vector<std::string>& strings);

// Adds `tensors` to `metadata` and writes the file. Matrices get `type`, or F16 if their rows do
// not divide into its blocks; vectors stay F32.
absl::Status WriteGguf(gguf_context* metadata, const std::vector<OutputTensor>& tensors,
                       ggml_type type, const std::filesystem::path& path, int threads,
                       const ImportProgress& progress);

}  // namespace drover
