#include "worker/llama/parking.h"

#include <new>

namespace drover {
namespace {

// Each new request is compared with them all.
constexpr size_t kMaxCopies = 256;

}  // namespace

bool Parking::Keep(llama_seq_id sequence, std::span<const llama_token> ids, size_t shares,
                   const Copy* needed) {
  if (budget_ == 0) return false;
  const auto same = std::ranges::find_if(
      copies_, [&](const Copy& copy) { return std::ranges::equal(copy.ids, ids); });
  if (same != copies_.end()) {
    MoveToFront(*same);
    return true;
  }
  // A sliding window may have dropped the start.
  Copy copy{.ids = {ids.begin(), ids.end()},
            .size = llama_state_seq_get_size(context_, sequence),
            .rewinds =
                can_rewind_ && llama_memory_seq_pos_min(llama_get_memory(context_), sequence) == 0};
  if (copy.size == 0 || copy.size > budget_ / shares) return false;
  if (needed != nullptr) {
    if (needed->size + copy.size > budget_) return false;
    MoveToFront(*needed);
  }
  // Its earlier turns are of no more use.
  copies_.remove_if([&](const Copy& old) {
    const bool outgrown =
        copy.rewinds && &old != needed && CommonStart(old.ids, ids) == old.ids.size();
    if (outgrown) used_ -= old.size;
    return outgrown;
  });
  while (used_ + copy.size > budget_ || copies_.size() == kMaxCopies) {
    used_ -= copies_.back().size;
    copies_.pop_back();
  }
  copy.state.reset(new (std::nothrow) uint8_t[copy.size]);
  if (!copy.state ||
      llama_state_seq_get_data(context_, copy.state.get(), copy.size, sequence) != copy.size)
    return false;
  used_ += copy.size;
  copies_.push_front(std::move(copy));
  return true;
}

void Parking::MoveToFront(const Copy& copy) {
  copies_.splice(copies_.begin(), copies_,
                 std::ranges::find(copies_, &copy, [](const Copy& one) { return &one; }));
}

bool Parking::Restore(const Copy& copy, llama_seq_id sequence) {
  MoveToFront(copy);
  if (llama_state_seq_set_data(context_, copy.state.get(), copy.size, sequence) == copy.size)
    return true;
  llama_memory_seq_rm(llama_get_memory(context_), sequence, -1, -1);
  return false;
}

}  // namespace drover
