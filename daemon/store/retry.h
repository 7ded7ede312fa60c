// When to try a failed request to the hub again.
#pragma once

#include <optional>

#include "absl/time/time.h"
#include "lib/download/http.h"

namespace drover {

// For a response that is worth retrying (408, 429 or 5xx): how long the server asks us to wait,
// which is zero if it does not say.
std::optional<absl::Duration> RequestedWait(const HttpResult& response);

// The wait after `failures` failed attempts in a row, or nothing if it is time to give up. `first`
// is the wait after one failure. `random` is from 0 to 1.
std::optional<absl::Duration> RetryDelay(int failures, absl::Duration requested,
                                         absl::Duration first, double random);

}  // namespace drover
