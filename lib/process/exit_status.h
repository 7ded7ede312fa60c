#pragma once

#include <csignal>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"

namespace drover {

// How a process ended: by `signal` if that is not 0, else with `code`.
struct ExitStatus {
  int code = 0;
  int signal = 0;
  bool out_of_memory = false;  // The signal was probably the OOM killer's.

  bool ok() const { return code == 0 && signal == 0; }
  // Whether another process ended it, other than the OOM killer, which a request can provoke.
  bool KilledFromOutside() const {
    return (signal == SIGKILL && !out_of_memory) || signal == SIGTERM || signal == SIGINT ||
           signal == SIGHUP;
  }
  std::string ToString() const {
    if (signal == 0) return absl::StrCat("exit code ", code);
    return absl::StrCat("signal ", signal, " (", strsignal(signal), ")",
                        out_of_memory ? ", probably for lack of memory" : "");
  }
};

}  // namespace drover
