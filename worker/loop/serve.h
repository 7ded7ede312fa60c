#pragma once

#include "worker/loop/engine.h"

namespace drover {

// Runs the worker's main loop on the socket `fd`, and exits when the daemon closes it. Heartbeats,
// loading, tokenizing and stepping each have their own thread, so none blocks another.
[[noreturn]] void Serve(int fd, const EngineFactory& open_engine);

}  // namespace drover
