#include "worker/llama/cache/seating.h"

#include <algorithm>

namespace drover {

std::optional<SeatChange> NextSeatChange(std::span<const Seat> seats) {
  const auto replies = std::ranges::count(seats, Seat::kReplying);
  // The row of that many seats which has the most of them already.
  std::span<const Seat> row = seats.first(replies);
  auto held = std::ranges::count(row, Seat::kReplying);
  auto most = held;
  for (auto end = replies; end < std::ssize(seats); ++end) {
    if (seats[end] == Seat::kReplying) ++held;
    if (seats[end - replies] == Seat::kReplying) --held;
    if (held > most) {
      most = held;
      row = seats.subspan(end + 1 - replies, replies);
    }
  }
  const auto to = std::ranges::find(row, Seat::kFree);
  if (to == row.end()) return std::nullopt;
  auto from = std::ranges::find(seats, Seat::kReplying);
  if (from >= row.begin()) from = std::find(row.end(), seats.end(), Seat::kReplying);
  return SeatChange{static_cast<int>(from - seats.begin()), static_cast<int>(to - seats.begin())};
}

}  // namespace drover
