#pragma once

#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"

namespace drover {

// How a process ended: by `signal` if that is not 0, else with `code`.
struct ExitStatus {
  int code = 0;
  int signal = 0;

  bool ok() const { return code == 0 && signal == 0; }
  std::string ToString() const {
    if (signal == 0) return absl::StrCat("exit code ", code);
    return absl::StrCat("signal ", signal, " (", strsignal(signal), ")");
  }
};

}  // namespace drover
