#pragma once

#include "worker/loop/engine.h"

namespace drover {

// Opens the libllama engine on the device that `setup` names.
absl::StatusOr<std::unique_ptr<Engine>> OpenLlamaEngine(const wire::Setup& setup);

// Makes the checks of a load on the CPU, without reading the weights.
absl::Status CheckLoadable(const std::string& path);

}  // namespace drover
