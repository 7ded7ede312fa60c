#include "worker/llama/cache/compaction.h"

#include <algorithm>

namespace drover {

std::optional<SlotMove> NextCompactionMove(std::span<const SlotUse> slots) {
  const auto replies = std::ranges::count(slots, SlotUse::kDecoding);
  // Find the window of `replies` consecutive slots that already holds the most decoding sequences.
  std::span<const SlotUse> row = slots.first(replies);
  auto held = std::ranges::count(row, SlotUse::kDecoding);
  auto most = held;
  for (auto end = replies; end < std::ssize(slots); ++end) {
    if (slots[end] == SlotUse::kDecoding) ++held;
    if (slots[end - replies] == SlotUse::kDecoding) --held;
    if (held > most) {
      most = held;
      row = slots.subspan(end + 1 - replies, replies);
    }
  }
  const auto to = std::ranges::find(row, SlotUse::kFree);
  if (to == row.end()) return std::nullopt;
  auto from = std::ranges::find(slots, SlotUse::kDecoding);
  if (from >= row.begin()) from = std::find(row.end(), slots.end(), SlotUse::kDecoding);
  return SlotMove{static_cast<int>(from - slots.begin()), static_cast<int>(to - slots.begin())};
}

}  // namespace drover
