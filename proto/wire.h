// The worker protocol's messages, as `wire::`, and its constants.
#pragma once

#include <cstdint>

#include "drover/wire/v1/worker.pb.h"

namespace drover::wire {

using namespace v1;  // NOLINT(google-build-using-namespace)

// Increment whenever a daemon and a worker of different builds would misread each other.
inline constexpr uint32_t kVersion = 10;

// The version of llama.cpp that a worker can run on, as in "b9222".
inline constexpr int kLlamaBuild = 9222;
// In a worker's environment: the folder whose llama.cpp it must be running on, if any.
inline constexpr const char* kLlamaDirVariable = "DROVER_WORKER_LLAMA_DIR";

// The worker's end of the socket pair.
inline constexpr int kChannelFd = 3;

// A slot's default context size. The daemon raises it where memory allows, and never exceeds the
// size that the model was trained for.
inline constexpr int kDefaultContext = 4096;
// The most tokens in one batch of a generative model.
inline constexpr int kMaxBatch = 512;
// The most tokens of a batch that get logits, besides one for each slot: drafts, or tokens of a
// prompt that needs logprobs.
inline constexpr int kMaxExtraLogits = 32;
// The number of KV cache cells that libllama allocates for a slot with this context size.
constexpr uint64_t CellsFor(uint64_t context) { return (context + 255) / 256 * 256; }

// No report may count more tokens than this, so that sums of counts cannot overflow.
inline constexpr int kMaxTokenCount = 1 << 22;

// Pseudo token ids, for an engine that has no real ones: a piece of text, the end of the turn, and
// an end caused by a length limit.
inline constexpr int32_t kTextId = -1;
inline constexpr int32_t kEndId = -2;
inline constexpr int32_t kLimitId = -3;

// For such an engine, token counts are estimated from the size of the text.
inline constexpr int kBytesPerToken = 4;
inline int EstimateTokens(size_t bytes) {
  return static_cast<int>((bytes + kBytesPerToken - 1) / kBytesPerToken);
}

// The image that the call tokenizes, or null if it is for text.
inline const Image* ImageOf(const Tokenize& call) {
  return call.pieces_size() == 1 && call.pieces(0).has_image() ? &call.pieces(0).image() : nullptr;
}

// Whether a command of this kind runs the model, and holds one of its slots while it does.
inline bool TakesSlot(Command::BodyCase kind) {
  return kind == Command::kGenerate || kind == Command::kEncode;
}

}  // namespace drover::wire
