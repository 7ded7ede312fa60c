#include "proto/checkpoints.h"

#include <algorithm>

#include "proto/images.h"

namespace drover {

size_t CommonPrefix(std::span<const int32_t> a, std::span<const int32_t> b) {
  return WithoutPartialRun({a.begin(), std::ranges::mismatch(a, b).in1});
}

size_t UsableTokens(const wire::Checkpoint& checkpoint, std::span<const int32_t> ids) {
  const std::span<const int32_t> held(checkpoint.ids());
  const size_t shared = CommonPrefix(held, ids);
  if (checkpoint.rewinds() || shared == held.size()) return shared;
  size_t usable = 0;
  for (const wire::RewindPoint& point : checkpoint.rewind_points()) {
    if (point.tokens() <= shared) usable = point.tokens();
  }
  return usable;
}

bool IsWorthRestoring(const wire::Checkpoint& checkpoint, size_t gained) {
  // Only a file on disk has a checksum.
  const size_t tokens_per_prefill_token =
      checkpoint.has_checksum() ? kDiskTokensPerPrefillToken : kCopiedTokensPerPrefillToken;
  return gained > 0 && gained >= checkpoint.ids_size() / tokens_per_prefill_token;
}

bool IsWellFormed(const wire::Checkpoint& checkpoint) {
  uint64_t bytes_left = checkpoint.bytes();
  int64_t tokens = 0;
  for (const wire::RewindPoint& point : checkpoint.rewind_points()) {
    if (point.bytes() >= bytes_left || point.tokens() < tokens) return false;
    bytes_left -= point.bytes();
    tokens = point.tokens();
  }
  return bytes_left > 0 && !checkpoint.ids().empty() && tokens <= checkpoint.ids_size();
}

}  // namespace drover
