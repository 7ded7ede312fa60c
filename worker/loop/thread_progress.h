#pragma once

#include <atomic>

#include "proto/wire.h"

namespace drover {

// What one thread keeps up to date, and the heartbeat reads.
struct ThreadProgress {
  void Read(wire::ThreadProgress& out) const {
    out.set_done(done);
    out.set_busy(busy);
  }

  std::atomic<uint64_t> done = 0;
  std::atomic<bool> busy = false;
};

}  // namespace drover
