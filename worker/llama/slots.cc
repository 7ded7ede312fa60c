#include "worker/llama/slots.h"

#include <algorithm>
#include <tuple>

namespace drover {
namespace {

// Fewer tokens than this are not worth a copy of their conversation, nor in anyone's way.
constexpr size_t kFewTokens = 32;
// Reading a token takes longer than copying this many.
constexpr size_t kCopiesPerRead = 32;
// libllama rounds the cells that attention looks at up to a multiple of this.
constexpr size_t kCellsRounding = 256;

size_t UsableStart(std::span<const llama_token> held, bool rewinds,
                   std::span<const llama_token> ids) {
  const size_t shared = CommonStart(held, ids.first(ids.size() - 1));
  return rewinds || shared == held.size() ? shared : 0;
}

}  // namespace

SlotCache::SlotCache(llama_context* context, int slots, uint64_t parked_bytes)
    : memory_(llama_get_memory(context)),
      can_rewind_(!llama_model_is_recurrent(llama_get_model(context)) &&
                  !llama_model_is_hybrid(llama_get_model(context))),
      slots_(slots),
      parking_(context, parked_bytes, can_rewind_) {}

// A sliding window may already have dropped the start, which a shorter sequence needs again.
bool SlotCache::Rewinds(int slot) const {
  return can_rewind_ && llama_memory_seq_pos_min(memory_, slot) == 0;
}

size_t SlotCache::Shared(int slot, std::span<const llama_token> ids) const {
  return UsableStart(slots_[slot].ids, Rewinds(slot), ids);
}

std::optional<int> SlotCache::Take(std::span<const llama_token> ids) {
  // Best is a slot that the request continues, then an empty one, then one that it mostly
  // continues. Failing that the oldest goes, so that a short common prefix does not evict a long
  // conversation.
  const auto merit = [&](int slot) {
    const size_t shared = Shared(slot, ids);
    const size_t most = 2 * shared >= Size(slot) ? shared : 0;
    return std::tuple(Size(slot) - shared < kFewTokens ? most : 0, Size(slot) == 0, most,
                      clock_ - slots_[slot].freed_at);
  };
  std::optional<int> best;
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (!slots_[slot].taken && (!best || merit(slot) > merit(*best))) best = slot;
  }
  if (!best) return std::nullopt;
  const int slot = *best;
  slots_[slot].taken = true;
  const size_t shared = Shared(slot, ids);
  const Parking::Copy* copy = BestCopy(ids);
  if (Size(slot) - shared >= kFewTokens) parking_.Keep(slot, slots_[slot].ids, 1, copy);
  Truncate(slot, shared);
  if (copy != nullptr) Unpark(*copy, slot, ids);
  Reuse(slot, ids);
  return slot;
}

void SlotCache::Free(int slot) {
  reach_ = std::max(reach_, TotalSize());
  slots_[slot].taken = false;
  slots_[slot].freed_at = ++clock_;
}

int SlotCache::Donor(int slot, std::span<const llama_token> ids) const {
  size_t longest = Size(slot);
  for (int other = 0; other < std::ssize(slots_); ++other) {
    if (Size(other) <= longest) continue;
    if (const size_t shared = Shared(other, ids); shared > longest) {
      slot = other;
      longest = shared;
    }
  }
  return slot;
}

void SlotCache::Reuse(int slot, std::span<const llama_token> ids) {
  const int donor = Donor(slot, ids);
  if (donor == slot) return;
  const size_t shared = Shared(donor, ids);
  Truncate(slot, 0);
  llama_memory_seq_cp(memory_, donor, slot, -1, -1);
  slots_[slot].ids = slots_[donor].ids;
  Truncate(slot, shared);
}

const Parking::Copy* SlotCache::BestCopy(std::span<const llama_token> ids) const {
  size_t cached = 0;
  for (int slot = 0; slot < std::ssize(slots_); ++slot)
    cached = std::max(cached, Shared(slot, ids));
  const Parking::Copy* best = nullptr;
  size_t longest = cached;
  for (const Parking::Copy& copy : parking_.copies()) {
    const size_t shared = UsableStart(copy.ids, copy.rewinds, ids);
    // A prompt that comes again gets the very same cache, and so the same reply.
    if (shared > longest &&
        (shared + 1 == ids.size() || (shared - cached) * kCopiesPerRead >= copy.ids.size())) {
      best = &copy;
      longest = shared;
    }
  }
  return best;
}

void SlotCache::Unpark(const Parking::Copy& copy, int slot, std::span<const llama_token> ids) {
  Truncate(slot, 0);
  const int donor = Donor(slot, ids);
  const auto common = static_cast<llama_pos>(Shared(donor, ids));
  Restore(copy, slot);
  Truncate(slot, Shared(slot, ids));
  // A system prompt is held once, however many conversations come back with it.
  if (common > 0 && Size(slot) + 1 < ids.size() && Rewinds(donor) && Rewinds(slot) &&
      llama_memory_seq_rm(memory_, slot, 0, common)) {
    llama_memory_seq_cp(memory_, donor, slot, 0, common);
  }
}

void SlotCache::Restore(const Parking::Copy& copy, int slot) {
  Truncate(slot, 0);
  if (parking_.Restore(copy, slot)) slots_[slot].ids = copy.ids;
  reach_ = std::max(reach_, TotalSize());
}

void SlotCache::Tidy() {
  if (reach_ < 2 * kFewTokens) return;
  // No more than its share each, so that at least as many conversations are kept as there are
  // slots.
  const auto park = [&](int slot) { return parking_.Keep(slot, slots_[slot].ids, slots_.size()); };
  std::vector<int> idle;
  std::vector<int> taken;
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (slots_[slot].taken) taken.push_back(slot);
    if (!slots_[slot].taken && Size(slot) > 0) idle.push_back(slot);
  }
  std::ranges::sort(idle, {}, [&](int slot) { return slots_[slot].freed_at; });
  for (const int slot : idle) {
    if (park(slot)) Truncate(slot, 0);
  }
  // What is left may lie far back, where it was put in a full cache. A copy comes back at the
  // front.
  if (taken.size() == 1 && TotalSize() == Size(taken[0]) && reach_ > TotalSize() + kCellsRounding) {
    if (Size(taken[0]) > 0 && park(taken[0])) Restore(parking_.copies().front(), taken[0]);
    reach_ = TotalSize();
  }
}

void SlotCache::Append(int slot, std::span<const llama_token> ids) {
  slots_[slot].ids.insert(slots_[slot].ids.end(), ids.begin(), ids.end());
}

bool SlotCache::DropUnnoted(int slot) {
  return llama_memory_seq_rm(memory_, slot, static_cast<llama_pos>(Size(slot)), -1);
}

void SlotCache::Truncate(int slot, size_t size) {
  if (size == Size(slot)) return;
  const bool kept = size > 0 && Rewinds(slot) &&
                    llama_memory_seq_rm(memory_, slot, static_cast<llama_pos>(size), -1);
  if (!kept) llama_memory_seq_rm(memory_, slot, -1, -1);
  slots_[slot].ids.resize(kept ? size : 0);
}

size_t SlotCache::TotalSize() const {
  size_t total = 0;
  for (const Slot& slot : slots_) total += slot.ids.size();
  return total;
}

}  // namespace drover
