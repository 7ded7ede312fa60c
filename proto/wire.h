// The worker protocol's messages, as `wire::`, and its constants.
#pragma once

#include <cstdint>

#include "drover/wire/v1/worker.pb.h"

namespace drover::wire {

using namespace v1;  // NOLINT(google-build-using-namespace)

// Raised whenever a daemon and a worker of different builds would misread each other.
inline constexpr uint32_t kVersion = 5;

// The version of llama.cpp that a worker can run on, as in "b9222".
inline constexpr int kLlamaBuild = 9222;
// In a worker's environment: the folder whose llama.cpp it must be running on, if any.
inline constexpr const char* kLlamaDirVariable = "DROVER_WORKER_LLAMA_DIR";

// The worker's end of the socket pair.
inline constexpr int kChannelFd = 3;

// The most tokens that a slot has, unless the settings say.
inline constexpr int kDefaultContext = 4096;
// The cells that libllama gives a slot for so many tokens.
constexpr uint64_t CellsFor(uint64_t context) { return (context + 255) / 256 * 256; }

// No report may count more tokens than this, so that sums of counts cannot overflow.
inline constexpr int kMaxTokenCount = 1 << 22;

// An engine without ids gives these in their place: for a piece of text, for the end of the turn,
// and for an end that a limit caused.
inline constexpr int32_t kTextId = -1;
inline constexpr int32_t kEndId = -2;
inline constexpr int32_t kLimitId = -3;

// Such an engine's tokens are guessed from bytes.
inline constexpr int kBytesPerToken = 4;
inline int EstimateTokens(size_t bytes) {
  return static_cast<int>((bytes + kBytesPerToken - 1) / kBytesPerToken);
}

// Whether such a call runs in steps, and holds one of its model's slots meanwhile.
inline bool TakesSlot(Command::BodyCase kind) {
  return kind == Command::kGenerate || kind == Command::kEncode;
}

}  // namespace drover::wire
