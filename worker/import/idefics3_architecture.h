// How Idefics3 and SmolVLM map from the `transformers` layout to two GGUF files: a Llama, and a
// projector with the SigLIP image encoder.
#pragma once

#include "worker/import/architectures.h"

namespace drover {

// The config.json that the language model would have on its own.
Json Idefics3TextConfig(const Json& config);
// Its tensors, by the names that they would have then.
TensorIndex Idefics3TextTensors(const TensorIndex& stored);

absl::StatusOr<ProjectorPlan> PlanIdefics3Projector(const std::filesystem::path& folder,
                                                    const Json& config);

}  // namespace drover
