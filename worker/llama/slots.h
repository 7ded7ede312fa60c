#pragma once

#include <llama.h>

#include <optional>
#include <span>
#include <vector>

#include "worker/llama/parking.h"

namespace drover {

// Which tokens each slot has in the model's cache. A slot is one of libllama's sequences, and
// keeps its tokens after its request ends, for a later request that starts the same way. What must
// leave a slot is parked.
class SlotCache {
 public:
  SlotCache(llama_context* context, int slots, uint64_t parked_bytes);

  // Takes a free slot for a request that must read `ids`, if there is one, with as much of them as
  // is cached or parked.
  std::optional<int> Take(std::span<const llama_token> ids);
  void Free(int slot);

  // Gives `slot` the longest start of `ids` that any slot has, short of the last id, whose logits
  // are needed.
  void Reuse(int slot, std::span<const llama_token> ids);

  // Parks what the free slots hold. On a CPU, attention takes time for every cell of the cache up
  // to the last one in use, whichever slot that belongs to.
  void Tidy();

  // Notes tokens that a decode has added.
  void Append(int slot, std::span<const llama_token> ids);
  // Removes those that it added beyond them. Needs can_rewind().
  bool DropUnnoted(int slot);

  size_t Size(int slot) const { return slots_[slot].ids.size(); }
  // A recurrent state cannot be wound back, so it serves whole or not at all.
  bool can_rewind() const { return can_rewind_; }

 private:
  struct Slot {
    std::vector<llama_token> ids;
    bool taken = false;
    uint64_t freed_at = 0;
  };

  bool Rewinds(int slot) const;
  size_t Shared(int slot, std::span<const llama_token> ids) const;
  // The slot with the longest start of `ids`; of equals, `slot`.
  int Donor(int slot, std::span<const llama_token> ids) const;
  // The copy that is most worth having in place of what the slots hold of `ids`, or null.
  const Parking::Copy* BestCopy(std::span<const llama_token> ids) const;
  void Unpark(const Parking::Copy& copy, int slot, std::span<const llama_token> ids);
  void Restore(const Parking::Copy& copy, int slot);
  void Truncate(int slot, size_t size);
  size_t TotalSize() const;

  llama_memory_t memory_;
  bool can_rewind_;
  std::vector<Slot> slots_;
  Parking parking_;
  uint64_t clock_ = 0;
  size_t reach_ = 0;  // No cell past about this one is in use.
};

}  // namespace drover
