#pragma once

#include <algorithm>

#include "absl/time/time.h"

namespace drover {

// Checks whether deadlines have passed, and remembers the earliest one that has not. next() is then
// the time at which the event loop must wake up.
class Deadlines {
 public:
  explicit Deadlines(absl::Time now) : now_(now) {}

  bool Due(absl::Time time) {
    if (time > now_) next_ = std::min(next_, time);
    return time <= now_;
  }

  absl::Time now() const { return now_; }
  absl::Time next() const { return next_; }

 private:
  absl::Time now_;
  absl::Time next_ = absl::InfiniteFuture();
};

}  // namespace drover
