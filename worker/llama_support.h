// The worker's use of libllama, which a build may leave out.
#pragma once

#include "worker/loop/engine.h"
#include "worker/loop/one_off.h"

namespace drover {

absl::StatusOr<std::unique_ptr<Engine>> OpenLlama(const wire::Setup& setup);

absl::StatusOr<wire::OneOffReport> RunOneOffCommand(const wire::OneOffCommand& command,
                                                    const OneOffProgress& progress);

}  // namespace drover
