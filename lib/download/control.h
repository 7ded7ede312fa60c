#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "lib/errors/failure.h"

namespace drover {

// Callbacks for reporting the progress of a download or import, and for cancelling it. Both are
// called on the thread that does the work.
struct FetchControl {
  // `total` is 0 for a step of unknown size.
  std::function<void(std::string_view step, uint64_t done, uint64_t total)> progress =
      [](std::string_view, uint64_t, uint64_t) {};
  std::function<bool()> cancelled = [] { return false; };

  // Returns CANCELLED if `cancelled` returns true.
  absl::Status Check() const {
    return cancelled() ? Failure(Reason::kCancelled, "cancelled") : absl::OkStatus();
  }
};

}  // namespace drover
