// The worker's use of libllama, which a build may leave out.
#pragma once

#include <optional>
#include <string>
#include <vector>
#include "worker/loop/engine.h"

namespace drover {

absl::StatusOr<std::unique_ptr<Engine>> OpenLlama(const wire::Setup& setup);

// Runs `backends`, `inspect`, `plan` or `import`. Nothing if `args` is none of them.
std::optional<absl::Status> RunLlamaCommand(const std::vector<std::string>& args);

}  // namespace drover
