#pragma once

#include "worker/loop/engine.h"

namespace drover {

// The worker's frame loop on the socket `fd`, until the daemon closes it. Heartbeats, loading,
// tokenizing and stepping each have a thread, so none waits for another.
[[noreturn]] void Serve(int fd, const EngineFactory& open_engine);

}  // namespace drover
