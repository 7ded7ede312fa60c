#pragma once

#include "absl/time/time.h"
#include "lib/process/fd.h"

namespace drover {

// Delivers SIGTERM, SIGINT and SIGHUP to the main thread, and lets other threads wake that thread.
// Must be constructed before any other thread starts, so that all threads inherit the signal mask.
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
