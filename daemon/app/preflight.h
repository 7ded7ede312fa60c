// The checks of new settings that need the model files or the machine, for `--check` and reloads.
#pragma once

#include <map>
#include <span>
#include <string>

#include "daemon/pool/rollout.h"
#include "daemon/store/store.h"

namespace drover {

// What is known of GPUs, by the name of their backend in lower case. Only `memory` and `uses_ram`
// are read.
using GpuInfo = std::map<std::string, DeviceInfo>;

// Refuses a missing or damaged model file, a chat template that does not work, and CPUs, a context
// or a memory need that cannot fit. A problem that one of the `running` models already has is let
// through, so that it cannot block other changes. Returns the files that it found. Blocks.
absl::StatusOr<SourceFiles> Preflight(const Settings& settings, const Store& store,
                                      const GpuInfo& gpus, std::span<const ModelStatus> running,
                                      const FetchControl& control);

}  // namespace drover
