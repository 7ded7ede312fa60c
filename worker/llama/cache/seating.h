// libllama decodes slots in one pass over the weights only if their numbers are consecutive. So
// replies move up when one between them ends.
#pragma once

#include <optional>
#include <span>

namespace drover {

enum class Seat { kFree, kReading, kReplying };

struct SeatChange {
  int from;  // A reply's slot.
  int to;    // A free one.
};

// The next of the fewest changes that bring the replies together, if one can be made now.
std::optional<SeatChange> NextSeatChange(std::span<const Seat> seats);

}  // namespace drover
