#pragma once

#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace drover {

// Why a part of a schema cannot be enforced. Thrown only inside this folder.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The schema is over a limit, so no part of it can be skipped instead.
struct OverLimit : Refusal {
  using Refusal::Refusal;
};

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw Refusal(absl::StrCat(parts...));
}

}  // namespace drover
