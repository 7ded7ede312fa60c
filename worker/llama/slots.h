#pragma once

#include <llama.h>

#include <optional>
#include <span>
#include <vector>

namespace drover {

// Which tokens each slot has in the model's cache. A slot is one of libllama's sequences, and
// keeps its tokens after its request ends, for a later request that starts the same way.
class SlotCache {
 public:
  SlotCache(llama_context* context, int slots);

  // Takes a free slot for a request that must read `ids`, if there is one.
  std::optional<int> Take(std::span<const llama_token> ids);
  void Free(int slot);

  // Gives `slot` the longest start of `ids` that any slot has, short of the last id, whose logits
  // are needed.
  void Reuse(int slot, std::span<const llama_token> ids);

  // Notes tokens that a decode has added.
  void Append(int slot, std::span<const llama_token> ids);
  size_t Size(int slot) const { return slots_[slot].ids.size(); }

 private:
  struct Slot {
    std::vector<llama_token> ids;
    bool taken = false;
    uint64_t freed_at = 0;
  };

  size_t Shared(int slot, std::span<const llama_token> ids) const;
  void Truncate(int slot, size_t size);

  llama_memory_t memory_;
  bool recurrent_;
  std::vector<Slot> slots_;
  uint64_t clock_ = 0;
};

}  // namespace drover
