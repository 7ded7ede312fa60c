// What the daemon and a worker must agree on about checkpoints.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "proto/wire.h"

namespace drover {

// Prefilling one token takes longer than copying the KV cache of this many.
inline constexpr size_t kCopiedTokensPerPrefillToken = 128;
// The same for reading it from a disk, which may be a slow card.
inline constexpr size_t kDiskTokensPerPrefillToken = 8;

// The start of a cache scope that belongs to one request, and is worthless after it.
inline constexpr std::string_view kSingleUseScope = "single use ";

// It never ends inside a run of image tokens.
size_t CommonPrefix(std::span<const int32_t> a, std::span<const int32_t> b);

// How many leading tokens of `ids` the checkpoint can supply.
size_t UsableTokens(const wire::Checkpoint& checkpoint, std::span<const int32_t> ids);

// Whether restoring all of the checkpoint is faster than prefilling `gained` tokens.
bool IsWorthRestoring(const wire::Checkpoint& checkpoint, size_t gained);

// Whether its sizes agree with each other.
bool IsWellFormed(const wire::Checkpoint& checkpoint);

}  // namespace drover
