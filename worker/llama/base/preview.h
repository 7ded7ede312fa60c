// What a model's metadata tells, with or without its weights.
#pragma once

#include <llama.h>

#include <string>

#include "absl/status/statusor.h"
#include "proto/wire.h"

namespace drover {

// Adds the chat templates, and the sampling settings that the model's makers recommend.
void DescribeGeneration(const llama_model* model, wire::ModelDescription& description);

// Describes the model in a GGUF file as a worker would after loading it with default settings,
// but for its fingerprint and its context size. Reads no weights, and needs no backend.
absl::StatusOr<wire::ModelDescription> PreviewModel(const std::string& path);

}  // namespace drover
