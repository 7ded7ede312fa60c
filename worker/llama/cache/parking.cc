#include "worker/llama/cache/parking.h"

namespace drover {
namespace {

// Each new request is compared with every parked copy, so their number is limited.
constexpr size_t kMaxCopies = 256;

}  // namespace

void Parking::Keep(llama_seq_id sequence, const std::string& scope, Contents contents, bool rewinds,
                   const Copy* needed) {
  const auto same = std::ranges::find_if(copies_, [&](const Copy& copy) {
    return copy.scope == scope && copy.contents.ids == contents.ids;
  });
  if (same != copies_.end()) return MoveToFront(*same);
  const size_t state_size = Snapshot::SizeOf(context_, sequence);
  const size_t least = state_size + (needed != nullptr ? needed->bytes() : 0);
  if (least > budget_) return;
  while (least + contents.checkpoint_bytes() > budget_) contents.DropCheckpoint();
  const size_t size = state_size + contents.checkpoint_bytes();
  if (needed != nullptr) MoveToFront(*needed);
  // Drop the copies that are prefixes of this one, such as the conversation's earlier turns.
  copies_.remove_if([&](const Copy& old) {
    const bool outgrown = rewinds && &old != needed && old.scope == scope &&
                          CommonPrefix(old.contents.ids, contents.ids) == old.contents.ids.size();
    if (outgrown) used_ -= old.bytes();
    return outgrown;
  });
  while (used_ + size > budget_ || copies_.size() == kMaxCopies) {
    used_ -= copies_.back().bytes();
    copies_.pop_back();
  }
  if (std::optional<Snapshot> state = Snapshot::Of(context_, sequence, size)) {
    copies_.push_front({scope, std::move(contents), *std::move(state), rewinds});
    used_ += copies_.front().bytes();
  }
}

void Parking::MoveToFront(const Copy& copy) {
  copies_.splice(copies_.begin(), copies_,
                 std::ranges::find(copies_, &copy, [](const Copy& one) { return &one; }));
}

bool Parking::Restore(const Copy& copy, llama_seq_id sequence) {
  MoveToFront(copy);
  return copy.state.Restore(context_, sequence);
}

}  // namespace drover
