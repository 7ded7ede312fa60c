// libllama decodes slots in one pass over the weights only if their numbers are consecutive. So
// replies move up when one between them ends.
#pragma once

#include <optional>
#include <span>

namespace drover {

enum class SlotUse { kFree, kPrefilling, kDecoding };

struct SlotMove {
  int from;  // A reply's slot.
  int to;    // A free one.
};

// The next of the fewest changes that bring the replies together, if one can be made now.
std::optional<SlotMove> NextCompactionMove(std::span<const SlotUse> slots);

}  // namespace drover
