#include "worker/llama/slots.h"

#include <algorithm>
#include <tuple>

namespace drover {

SlotCache::SlotCache(llama_context* context, int slots)
    : memory_(llama_get_memory(context)),
      recurrent_(llama_model_is_recurrent(llama_get_model(context)) ||
                 llama_model_is_hybrid(llama_get_model(context))),
      slots_(slots) {}

size_t SlotCache::Shared(int slot, std::span<const llama_token> ids) const {
  const std::vector<llama_token>& cached = slots_[slot].ids;
  const size_t shared =
      std::ranges::mismatch(cached, ids.first(ids.size() - 1)).in1 - cached.begin();
  // A recurrent state cannot be wound back, so it serves whole or not at all.
  return recurrent_ && shared < cached.size() ? 0 : shared;
}

std::optional<int> SlotCache::Take(std::span<const llama_token> ids) {
  // Best is a slot that the request mostly continues. Failing that the oldest goes, so that a
  // short common prefix does not evict a long conversation.
  const auto merit = [&](int slot) {
    const size_t shared = Shared(slot, ids);
    return std::tuple(2 * shared >= Size(slot) ? shared : 0, clock_ - slots_[slot].freed_at);
  };
  std::optional<int> best;
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (!slots_[slot].taken && (!best || merit(slot) > merit(*best))) best = slot;
  }
  if (best) {
    slots_[*best].taken = true;
    Truncate(*best, Shared(*best, ids));
  }
  return best;
}

void SlotCache::Free(int slot) {
  slots_[slot].taken = false;
  slots_[slot].freed_at = ++clock_;
}

void SlotCache::Reuse(int slot, std::span<const llama_token> ids) {
  int donor = slot;
  size_t longest = Size(slot);
  for (int other = 0; other < std::ssize(slots_); ++other) {
    if (const size_t shared = Shared(other, ids); shared > longest) {
      donor = other;
      longest = shared;
    }
  }
  if (donor == slot) return;
  Truncate(slot, 0);
  llama_memory_seq_cp(memory_, donor, slot, -1, -1);
  slots_[slot].ids = slots_[donor].ids;
  Truncate(slot, longest);
}

void SlotCache::Append(int slot, std::span<const llama_token> ids) {
  slots_[slot].ids.insert(slots_[slot].ids.end(), ids.begin(), ids.end());
}

void SlotCache::Truncate(int slot, size_t size) {
  if (size == Size(slot)) return;
  // A sliding window may already have dropped the start, which the shorter sequence needs again.
  const bool kept = size > 0 && llama_memory_seq_pos_min(memory_, slot) == 0 &&
                    llama_memory_seq_rm(memory_, slot, static_cast<llama_pos>(size), -1);
  if (!kept) llama_memory_seq_rm(memory_, slot, -1, -1);
  slots_[slot].ids.resize(kept ? size : 0);
}

}  // namespace drover
