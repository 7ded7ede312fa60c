#pragma once

#include <llama.h>

#include <optional>
#include <span>
#include <vector>

#include "worker/llama/cache/parking.h"

namespace drover {

// Which tokens each slot has in the model's cache. A slot is one of libllama's sequences, with
// cells of its own, and keeps its tokens after its request ends, for a later request that starts
// the same way. What must leave a slot is parked.
class SlotCache {
 public:
  // Beside the `parked_bytes`, as many again may be in use while tokens go from slot to slot.
  SlotCache(llama_context* context, int slots, uint64_t parked_bytes);

  // Takes a free slot for a request that must read `ids`, if there is one, with as much of them as
  // that slot has or is parked.
  std::optional<int> Take(std::span<const llama_token> ids);
  void Free(int slot);
  // Gives `slot` a start of `ids` that was parked since the last step, when another request took
  // the slot that had it.
  void Recall(int slot, std::span<const llama_token> ids);

  // These two may leave their copying to the next decode. So until that, and the Settle() after it,
  // nothing else may change a slot.
  //
  // Gives `slot` the longest start of `ids` that is worth copying from another, short of the last
  // id, whose logits are needed.
  void Reuse(int slot, std::span<const llama_token> ids);
  // Lets a taken slot and a free one trade places, if there is memory for that. Once a step.
  bool Swap(int taken, int free);
  bool copies_wait() const { return copies_wait_; }
  void Settle();

  // The slot that is cheapest to decode `tokens` more in, with room made for them. They must then
  // be dropped. A state that cannot be wound back is set aside until Settle().
  int Borrow(size_t tokens);

  // Notes tokens that a decode has added.
  void Append(int slot, std::span<const llama_token> ids);
  // Removes those that it added beyond them. Needs can_rewind(), unless none is noted.
  bool DropUncommitted(int slot);

  size_t Size(int slot) const { return slots_[slot].ids.size(); }
  // A recurrent state cannot be wound back, so it serves whole or not at all.
  bool can_rewind() const { return can_rewind_; }

 private:
  struct Slot {
    std::vector<llama_token> ids;
    bool taken = false;
    uint64_t freed_at = 0;
  };
  // What goes into `slot` after the next decode.
  struct SavedState {
    int slot;
    std::vector<llama_token> ids;
    Snapshot state;
  };

  bool Rewinds(int slot) const;
  size_t Shared(int slot, std::span<const llama_token> ids) const;
  // The copy that is most worth having in place of what the slots hold of `ids`, or null.
  const Parking::Copy* BestCopy(std::span<const llama_token> ids) const;
  // False if it is not worth sparing the reading of so many tokens.
  bool Copy(int from, int to, size_t spared);
  void Unpark(const Parking::Copy& copy, int slot);
  bool SaveState(int slot, int later, uint64_t most_bytes);
  void Truncate(int slot, size_t size);

  llama_context* context_;
  llama_memory_t memory_;
  uint64_t spare_bytes_;
  bool can_rewind_;
  std::vector<Slot> slots_;
  Parking parking_;
  uint64_t clock_ = 0;
  std::optional<SavedState> saved_;
  bool copies_wait_ = false;  // For the next decode.
  bool just_parked_ = false;
};

}  // namespace drover
