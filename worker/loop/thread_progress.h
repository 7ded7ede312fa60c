#pragma once

#include <atomic>

#include "proto/wire.h"

namespace drover {

// Progress counters that one thread updates. Heartbeats send them to the daemon, which uses them to
// detect a hang.
struct ThreadProgress {
  void Read(wire::ThreadProgress& out) const {
    out.set_done(done);
    out.set_busy(busy);
  }

  std::atomic<uint64_t> done = 0;
  std::atomic<bool> busy = false;
};

}  // namespace drover
