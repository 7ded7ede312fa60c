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

  bool ok() const { return code == 0 && signal == 0; }
  // Whether it was ended by a signal that only another process or the OOM killer sends.
  bool KilledFromOutside() const {
    return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  }
  std::string ToString() const {
    if (signal == 0) return absl::StrCat("exit code ", code);
    return absl::StrCat("signal ", signal, " (", strsignal(signal), ")");
  }
};

}  // namespace drover
