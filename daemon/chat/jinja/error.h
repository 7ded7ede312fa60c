#pragma once

#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"

namespace drover::jinja {

// Template turns it into a status. Outside a template, only a Text over its size limit throws it.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
  int line = 0;         // Set by the innermost node that the exception passes through.
  bool raised = false;  // Thrown by the template's own raise_exception().
};

template <typename... Parts>
[[noreturn]] void FailAt(int line, const Parts&... parts) {
  Error error(absl::StrCat(parts...));
  error.line = line;
  throw Error(error);
}

template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  FailAt(0, parts...);
}

}  // namespace drover::jinja
