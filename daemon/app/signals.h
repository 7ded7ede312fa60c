#pragma once

#include "absl/time/time.h"
#include "lib/process/fd.h"

namespace drover {

// Takes SIGTERM, SIGINT and SIGHUP for the main thread, and lets other threads wake it. Must be
// made before any thread is, so that all of them block the signals.
class Signals {
 public:
  Signals();

  // Waits for a signal, a Wake() or the timeout. Returns the signal, or 0.
  int Wait(absl::Duration timeout);
  void Wake();

 private:
  Fd signals_;
  Fd wake_;
};

}  // namespace drover
