#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "drover/wire/v1/one_off.pb.h"
#include "proto/wire.h"

namespace drover {

using OneOffProgress = std::function<void(uint64_t done, uint64_t total)>;
using OneOffHandler = std::function<absl::StatusOr<wire::OneOffReport>(const wire::OneOffCommand&,
                                                                       const OneOffProgress&)>;

// Reads one command from the socket `fd`, runs it, and sends its result or its error.
void ServeOneOff(int fd, const OneOffHandler& handler);

}  // namespace drover
