// The worker protocol's messages, as `wire::`, and its constants.
#pragma once

#include <cstdint>

#include "drover/wire/v1/worker.pb.h"

namespace drover::wire {

using namespace v1;  // NOLINT(google-build-using-namespace)

// Raised whenever a daemon and a worker of different builds would misread each other.
inline constexpr uint32_t kVersion = 2;

// The worker's end of the socket pair.
inline constexpr int kChannelFd = 3;

// Whether such a call runs in steps, and holds one of its model's slots meanwhile.
inline bool TakesSlot(Command::BodyCase kind) {
  return kind == Command::kGenerate || kind == Command::kEncode;
}

}  // namespace drover::wire
