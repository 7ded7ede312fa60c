#pragma once

#include <ggml.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace drover {

struct StoredTensor {
  std::filesystem::path file;
  uint64_t offset = 0;
  ggml_type type = GGML_TYPE_F32;
  std::vector<int64_t> shape;  // Outermost first.
  uint64_t elements = 0;

  absl::StatusOr<std::vector<float>> Read() const;
};

using TensorIndex = std::map<std::string, StoredTensor>;

// Reads the headers of model.safetensors, or of the shards that its index file lists.
absl::StatusOr<TensorIndex> ReadSafetensors(const std::filesystem::path& folder);

}  // namespace drover
