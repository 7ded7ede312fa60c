// A trial is a built-in request of realistic size, sent to a worker like any client's. It shows
// whether a device that keeps crashing works without the requests that it crashed on. A probe is
// too small for that: a faulty device can pass its probe, and still die on every request.
#pragma once

#include <optional>

#include "config/settings.h"
#include "proto/wire.h"

namespace drover {

// The trial's next command, given the last report of the one before, or at first that of the probe.
// Returns nothing when the trial is over.
std::optional<wire::Command> NextTrialCommand(const ModelSettings& settings,
                                              const wire::ModelDescription& model,
                                              const wire::Report& last);

}  // namespace drover
