#pragma once

#include "worker/loop/engine.h"

namespace drover {

// Opens the libllama engine on the device that `setup` names.
absl::StatusOr<std::unique_ptr<Engine>> OpenLlamaEngine(const wire::Setup& setup);

}  // namespace drover
