// The table of architectures that can be imported.
#pragma once

#include <ggml-cpp.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "worker/import/gguf_writer.h"
#include "worker/import/json_file.h"
#include "worker/import/safetensors.h"

namespace drover {

using TensorMapper = std::function<absl::StatusOr<std::vector<OutputTensor>>(const TensorIndex&)>;

// The second file of a vision model.
struct ProjectorPlan {
  gguf_context_ptr metadata;
  TensorMapper map_tensors;
};

struct ArchitecturePlan {
  std::string_view default_type;
  TensorMapper map_tensors;
  std::optional<ProjectorPlan> projector;
};

// Finds the architecture that `config` names, and writes its settings and its tokenizer into
// `metadata`. Reads no weights. Throws Json::exception for a value of the wrong type.
absl::StatusOr<ArchitecturePlan> PlanArchitecture(const std::filesystem::path& folder,
                                                  const Json& config, gguf_context* metadata);

}  // namespace drover
