// Slot compaction. libllama decodes several slots in one pass over the weights only if their
// numbers are consecutive. So when a sequence ends between two others, a decoding sequence is moved
// into the gap.
#pragma once

#include <optional>
#include <span>

namespace drover {

enum class SlotUse { kFree, kPrefilling, kDecoding };

struct SlotMove {
  int from;  // The slot of a decoding sequence.
  int to;    // A free slot.
};

// Returns the next move towards making the decoding slots consecutive in the fewest moves, or
// nothing if no move is needed or possible now.
std::optional<SlotMove> NextCompactionMove(std::span<const SlotUse> slots);

}  // namespace drover
