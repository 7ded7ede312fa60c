// The worker's entry points into libllama. with_llama.cc implements them, and without_llama.cc has
// stubs for builds without llama.cpp.
#pragma once

#include "worker/loop/engine.h"
#include "worker/loop/one_off.h"

namespace drover {

absl::StatusOr<std::unique_ptr<Engine>> OpenLlama(const wire::Setup& setup);

absl::StatusOr<wire::OneOffReport> RunOneOffCommand(const wire::OneOffCommand& command,
                                                    const OneOffProgress& progress);

}  // namespace drover
