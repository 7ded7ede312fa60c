#pragma once

#include <csignal>
#include <thread>

#include "drover/client.h"

namespace drover::cli {

// While this object exists, Ctrl-C cancels a call instead of ending the program. Only one may exist
// at a time.
class CancelOnInterrupt {
 public:
  CancelOnInterrupt();
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt();

  Canceller* canceller() { return &canceller_; }

 private:
  Canceller canceller_;
  struct sigaction previous_{};
  std::thread thread_;
};

}  // namespace drover::cli
