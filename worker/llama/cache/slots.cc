#include "worker/llama/cache/slots.h"

#include <algorithm>
#include <functional>
#include <iostream>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// An evicted slot gets a checkpoint only if it would lose at least this many tokens, and as many
// are in none yet.
constexpr size_t kFewTokens = 32;
constexpr size_t kAnyCost = SIZE_MAX;

}  // namespace

SlotCache::SlotCache(llama_context* context, int slots, const Limits& limits, bool on_cpu)
    : context_(context),
      memory_(llama_get_memory(context)),
      spare_bytes_(limits.spare_bytes),
      checkpoint_bytes_(limits.checkpoint_bytes),
      can_rewind_(!llama_model_is_recurrent(llama_get_model(context)) &&
                  !llama_model_is_hybrid(llama_get_model(context))),
      window_(std::max(llama_model_n_swa(llama_get_model(context)), 0)),
      copied_cells_(on_cpu ? 0 : llama_n_ctx_seq(context)),
      slots_(slots) {}

// Whether the slot can be truncated to a prefix. Sliding-window attention may already have dropped
// early positions, which a shorter sequence would need again.
bool SlotCache::Rewinds(int slot) const {
  return can_rewind_ && llama_memory_seq_pos_min(memory_, slot) == 0;
}

// A snapshot may leave out the positions that have left the sliding window.
bool SlotCache::CopyRewinds(int slot) const {
  return Rewinds(slot) && (window_ == 0 || Size(slot) <= window_);
}

size_t SlotCache::SharedByCopy(int slot, const std::string& scope,
                               std::span<const llama_token> ids) const {
  return slots_[slot].scope == scope ? slots_[slot].contents.Usable(ids, CopyRewinds(slot)) : 0;
}

size_t SlotCache::Shared(int slot, const std::string& scope,
                         std::span<const llama_token> ids) const {
  return slots_[slot].scope == scope ? slots_[slot].contents.Usable(ids, Rewinds(slot)) : 0;
}

std::optional<SlotCache::Taken> SlotCache::Take(const std::string& scope,
                                                std::span<const llama_token> ids,
                                                const CheckpointFile* offered) {
  // Prefer a slot whose contents are nearly all a prefix of the request, then an empty slot, then a
  // slot with at least half of its contents in common. Otherwise take the least recently used, so
  // that a short common prefix does not evict a long conversation.
  const auto merit = [&](int slot) {
    const size_t shared = Shared(slot, scope, ids);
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
  slots_[slot].bytes_made.taken = bytes_made_;
  const CheckpointFile checkpoint = BestCheckpoint(slot, scope, ids, offered);
  if (CheckpointBeforeEviction(slot, Shared(slot, scope, ids))) {
    // These stay in memory even if the daemon drops them, so they have a limit of their own.
    uint64_t bytes = unsent_.back().info.bytes();
    for (const CheckpointFile& recent : recent_) bytes += recent.info.bytes();
    if (bytes <= checkpoint_bytes_) recent_.push_back(unsent_.back());
  }
  if (std::exchange(slots_[slot].scope, scope) != scope) Truncate(slot, 0);
  const bool failed = checkpoint.file && !Restore(checkpoint, slot);
  Truncate(slot, Shared(slot, scope, ids));
  // The daemon may have dropped the slot's earlier checkpoints, so only its offer counts.
  slots_[slot].offered = offered != nullptr && !failed ? UsableTokens(offered->info, ids) : 0;
  slots_[slot].contents.saved = std::min(Size(slot), slots_[slot].offered);
  return Taken{slot, failed && offered != nullptr && checkpoint.file == offered->file};
}

void SlotCache::Recall(int slot, std::span<const llama_token> ids) {
  const std::string& scope = slots_[slot].scope;
  if (const CheckpointFile checkpoint = BestCheckpoint(slot, scope, ids, nullptr);
      checkpoint.file) {
    Restore(checkpoint, slot);
    Truncate(slot, Shared(slot, scope, ids));
  }
}

bool SlotCache::Restore(const CheckpointFile& checkpoint, int slot) {
  slots_[slot].contents = ReadCheckpoint(context_, slot, checkpoint).value_or(Contents());
  copied_cells_ = std::max(copied_cells_, Size(slot));
  return Size(slot) > 0;
}

bool SlotCache::Checkpoint(int slot, bool after_prefill) {
  std::optional<CheckpointFile> made =
      WriteCheckpoint(context_, slot, slots_[slot].contents, checkpoint_bytes_);
  if (!made) {
    const size_t bytes = Snapshot::SizeOf(context_, slot);
    if (checkpoint_bytes_ > 0 && bytes > checkpoint_bytes_ &&
        !std::exchange(warned_of_size_, true)) {
      std::cerr << absl::StrCat(
          "a sequence of ", Size(slot),
          " tokens gets no checkpoint, so a crash would cost its prefill; it needs ",
          FormatBytes(bytes), ", and the model's `parked_memory` is ",
          FormatBytes(checkpoint_bytes_), "\n");
    }
    return false;
  }
  bytes_made_ += made->info.bytes();
  slots_[slot].bytes_made.saved = bytes_made_;
  made->info.set_scope(slots_[slot].scope);
  made->info.set_rewinds(CopyRewinds(slot));
  made->info.set_after_prefill(after_prefill);
  slots_[slot].contents.saved = Size(slot);
  unsent_.push_back(*std::move(made));
  return true;
}

bool SlotCache::CheckpointBeforeEviction(int slot, size_t kept) {
  // After so many newer ones, the daemon may have dropped the slot's checkpoint.
  const bool stale = bytes_made_ - slots_[slot].bytes_made.freed > checkpoint_bytes_ / 2;
  const size_t unsaved = Size(slot) - (stale ? 0 : Saved(slot));
  return std::min(Size(slot) - kept, unsaved) >= kFewTokens &&
         unsaved * kCopiedTokensPerPrefillToken >= Size(slot) && !IsSingleUse(slot) &&
         Checkpoint(slot, /*after_prefill=*/false);
}

size_t SlotCache::CountSavedByOthers(int slot) {
  size_t saved = 0;
  for (int other = 0; other < std::ssize(slots_); ++other) {
    if (other == slot || slots_[other].bytes_made.saved <= slots_[slot].bytes_made.taken ||
        Saved(other) <= saved || !SameScope(slot, other) || !CopyRewinds(other))
      continue;
    const size_t shared = CommonPrefix(slots_[slot].contents.ids, slots_[other].contents.ids);
    saved = std::max(saved, std::min(shared, Saved(other)));
  }
  slots_[slot].contents.saved = std::max(Saved(slot), saved);
  return saved;
}

void SlotCache::CheckpointAll() {
  // The daemon keeps the last that arrive, so go from the most recently used until it is full, and
  // send them in the opposite order.
  std::vector<int> order(slots_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int slot) { return slots_[slot].freed_at; });
  uint64_t bytes = 0;
  for (const int slot : order) {
    if (bytes + Snapshot::SizeOf(context_, slot) <= checkpoint_bytes_ &&
        CheckpointBeforeEviction(slot, 0))
      bytes += unsent_.back().info.bytes();
  }
  std::ranges::reverse(unsent_);
}

void SlotCache::Free(int slot) {
  slots_[slot].taken = false;
  slots_[slot].freed_at = ++clock_;
  slots_[slot].bytes_made.freed = bytes_made_;
}

void SlotCache::Reuse(int slot, std::span<const llama_token> ids) {
  int donor = slot;
  size_t longest = Size(slot);
  for (int other = 0; other < std::ssize(slots_); ++other) {
    if (Size(other) <= Size(slot)) continue;
    // On a tie, prefer the slot with the fewest tokens to copy.
    const size_t shared = SharedByCopy(other, slots_[slot].scope, ids);
    if (shared > longest || (shared == longest && Size(other) < Size(donor))) {
      donor = other;
      longest = shared;
    }
  }
  if (donor == slot) return;
  // A deferred copy would overwrite the rewind point that is restored after it.
  // And before an image, the next decode may be many steps away.
  const bool may_defer = (CopyRewinds(donor) || longest == Size(donor)) && !IsImageId(ids[longest]);
  const size_t saved = std::max(Saved(slot), slots_[slot].offered);
  if (!Copy(donor, slot, longest - Size(slot), may_defer)) return;
  Truncate(slot, std::min(longest, Size(slot)));
  // The daemon may have dropped the donor's checkpoint.
  slots_[slot].contents.saved = std::min(Size(slot), saved);
}

bool SlotCache::Copy(int from, int to, size_t spared, bool may_defer) {
  if (spared < Size(from) / kCopiedTokensPerPrefillToken) return false;
  const uint64_t room = spare_bytes_ - (saved_ ? saved_->state.size() : 0);
  if (const std::optional<Snapshot> state =
          copies_wait_ ? std::nullopt : Snapshot::Of(context_, from, room)) {
    slots_[to].contents = state->Restore(context_, to) ? slots_[from].contents : Contents();
    return true;
  }
  // Fall back to llama_memory_seq_cp(), which needs no extra memory. But it copies more than the
  // slot's tokens, and is deferred to the next decode, so any later copy in this step must be
  // deferred in the same way.
  if (!may_defer || spared < copied_cells_ / kCopiedTokensPerPrefillToken) return false;
  Truncate(to, 0);
  llama_memory_seq_cp(memory_, from, to, -1, -1);
  slots_[to].contents = slots_[from].contents;
  copies_wait_ = true;
  return true;
}

bool SlotCache::Swap(int taken, int free) {
  if (!SaveState(free, taken, spare_bytes_)) return false;
  Copy(taken, free, kAnyCost, /*may_defer=*/true);
  Truncate(taken, 0);
  std::swap(slots_[taken].scope, slots_[free].scope);
  std::swap(slots_[taken].taken, slots_[free].taken);
  std::swap(slots_[taken].offered, slots_[free].offered);
  std::swap(slots_[taken].freed_at, slots_[free].freed_at);
  std::swap(slots_[taken].bytes_made, slots_[free].bytes_made);
  return true;
}

int SlotCache::Borrow(size_t tokens) {
  const auto size = [](const Slot& slot) { return slot.contents.ids.size(); };
  const auto slot = static_cast<int>(std::ranges::min_element(slots_, {}, size) - slots_.begin());
  const bool inside_image = WithoutPartialRun(slots_[slot].contents.ids) < Size(slot);
  if (Rewinds(slot) && !inside_image) {
    Truncate(slot, std::min(Size(slot), llama_n_ctx_seq(context_) - tokens));
  } else if (!can_rewind_ || inside_image || Size(slot) + tokens > llama_n_ctx_seq(context_)) {
    SaveState(slot, slot, /*most_bytes=*/UINT64_MAX);
    Truncate(slot, 0);
  }
  return slot;
}

// Snapshots and empties `slot`. FinishDeferredCopies() restores the snapshot into the slot `later`.
bool SlotCache::SaveState(int slot, int later, uint64_t most_bytes) {
  if (Size(slot) == 0) return true;
  std::optional<Snapshot> state = Snapshot::Of(context_, slot, most_bytes);
  if (!state) return false;
  saved_ = {later, slots_[slot].contents, *std::move(state)};
  Truncate(slot, 0);
  return true;
}

void SlotCache::FinishDeferredCopies() {
  copies_wait_ = false;
  recent_.clear();
  if (saved_ && saved_->state.Restore(context_, saved_->slot))
    slots_[saved_->slot].contents = std::move(saved_->contents);
  saved_.reset();
}

size_t SlotCache::Gain(const wire::Checkpoint& checkpoint, std::optional<int> into,
                       std::span<const llama_token> ids) const {
  const std::string& scope = checkpoint.scope();
  size_t cached = 0;
  for (int slot = 0; slot < std::ssize(slots_); ++slot)
    cached =
        std::max(cached, slot == into ? Shared(slot, scope, ids) : SharedByCopy(slot, scope, ids));
  const size_t gain =
      std::max(UsableTokens(checkpoint, ids.first(ids.size() - 1)), cached) - cached;
  return IsWorthRestoring(checkpoint, gain) ? gain : 0;
}

CheckpointFile SlotCache::BestCheckpoint(int into, const std::string& scope,
                                         std::span<const llama_token> ids,
                                         const CheckpointFile* offered) const {
  const CheckpointFile* best = nullptr;
  size_t most = 0;
  const auto consider = [&](const CheckpointFile& checkpoint) {
    if (!checkpoint.file || checkpoint.info.scope() != scope) return;
    if (const size_t gain = Gain(checkpoint.info, into, ids); gain > most) {
      best = &checkpoint;
      most = gain;
    }
  };
  if (offered != nullptr) consider(*offered);
  std::ranges::for_each(recent_, consider);
  return best != nullptr ? *best : CheckpointFile();
}

void SlotCache::Append(int slot, std::span<const llama_token> ids) {
  std::ranges::copy(ids, std::back_inserter(slots_[slot].contents.ids));
  copied_cells_ = std::max(copied_cells_, Size(slot));
}

void SlotCache::AddRewindPoint(int slot) {
  std::optional<Snapshot> state = Snapshot::Of(context_, slot, spare_bytes_, Snapshot::kPartial);
  if (!state) return;
  slots_[slot].contents.AddRewindPoint(Size(slot), *std::move(state));
  // The slots share one budget. The one with the most rewind points gives way, and then the idlest.
  while (true) {
    uint64_t bytes = 0;
    for (const Slot& one : slots_) bytes += one.contents.rewind_point_bytes();
    if (bytes <= spare_bytes_) return;
    std::ranges::max_element(slots_, {}, [&](const Slot& one) {
      return std::tuple(one.contents.rewind_points().size(), !one.taken, clock_ - one.freed_at);
    })->contents.DropRewindPoint();
  }
}

bool SlotCache::DropUncommitted(int slot) {
  return llama_memory_seq_rm(memory_, slot, Position(slot), -1);
}

void SlotCache::Truncate(int slot, size_t size) {
  if (size == Size(slot)) return;
  Contents& contents = slots_[slot].contents;
  const std::span<const llama_token> ids = contents.ids;
  size = WithoutPartialRun(ids.first(size));
  if (size > 0 && !Rewinds(slot)) {
    const Contents::RewindPoint* rewind_point = contents.RewindPointUpTo(size);
    size = rewind_point != nullptr && rewind_point->state->Restore(context_, slot)
               ? rewind_point->size
               : 0;
  }
  if (size == 0 || !llama_memory_seq_rm(memory_, slot, PositionAfter(ids.first(size)), -1)) {
    llama_memory_seq_rm(memory_, slot, -1, -1);
    size = 0;
  }
  contents.Truncate(size);
}

}  // namespace drover
