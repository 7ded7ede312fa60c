#pragma once

#include <llama.h>

#include <optional>
#include <span>
#include <utility>
#include <vector>
#include "worker/llama/cache/checkpoint_file.h"
#include "worker/llama/cache/contents.h"

namespace drover {

// The prefix cache: tracks which tokens each slot has in the model's KV cache. A slot is one
// libllama sequence with its own KV cells. It keeps its tokens after its request ends, for a later
// request with the same prefix. Contents that are evicted from a slot get a checkpoint.
//
// Tokens are shared only between requests with the same scope, so that a cache hit never tells one
// client what another has sent.
//
// Owned by LlamaModel, and used only on the stepping thread.
class SlotCache {
 public:
  struct Limits {
    // RAM for the slots' rewind points. As much again may be used temporarily, while KV state is
    // copied between slots.
    uint64_t spare_bytes = 0;
    uint64_t checkpoint_bytes = 0;  // The size of the largest checkpoint.
  };

  SlotCache(llama_context* context, int slots, const Limits& limits, bool on_cpu);

  // Whether restoring the checkpoint would save a request enough over what the slots hold.
  bool Needs(const wire::Checkpoint& checkpoint, std::span<const llama_token> ids) const {
    return Gain(checkpoint, /*into=*/std::nullopt, ids) > 0;
  }

  struct Taken {
    int slot;
    bool damaged_checkpoint;  // `offered` could not be restored.
  };
  // Takes a free slot for a request with the tokens `ids`, or returns nothing if all are taken. The
  // slot starts with the prefix of `ids` that it already held, or a longer one from a checkpoint.
  // `offered` is the daemon's best, or null. It is restored only if it has a file.
  std::optional<Taken> Take(const std::string& scope, std::span<const llama_token> ids,
                            const CheckpointFile* offered);
  void Free(int slot);
  // Restores into `slot` a prefix of `ids` that got a checkpoint since the last step, because
  // another request took the slot that held it.
  void Recall(int slot, std::span<const llama_token> ids);

  // Reuse() and Swap() may defer their copying to the next decode. Nothing else may change a slot
  // until that decode and the FinishDeferredCopies() after it.
  //
  // Copies the longest cached prefix of `ids` from another slot into `slot`, if that is cheaper
  // than prefilling it. The last id is never included, because its logits are needed.
  void Reuse(int slot, std::span<const llama_token> ids);
  // Exchanges the contents of a taken slot and a free one. Returns false if there is not enough
  // memory. Call at most once a step.
  bool Swap(int taken, int free);
  bool copies_wait() const { return copies_wait_; }
  void FinishDeferredCopies();

  // For a probe: returns the emptiest slot, with room made for `tokens` more tokens. The caller
  // must remove those afterwards with DropUncommitted(). A state that cannot be rolled back is
  // saved and cleared, and FinishDeferredCopies() restores it.
  int Borrow(size_t tokens);

  // Commits tokens that a decode has added to the slot's KV cache.
  void Append(int slot, std::span<const llama_token> ids);
  // Removes the KV entries after the committed tokens, such as those of a rejected draft. Needs
  // can_rewind(), unless the slot has no committed tokens.
  bool DropUncommitted(int slot);

  // Saves what is needed to return the slot to its present size later.
  void AddRewindPoint(int slot);
  // True for recurrent, hybrid and sliding-window models.
  bool needs_rewind_points() const { return !can_rewind_ || window_ > 0; }

  // Makes a checkpoint of the slot, unless it is too large. Returns whether it did.
  bool Checkpoint(int slot, bool after_prefill);
  // Makes one of each slot whose tokens since its last checkpoint are worth the copy.
  void CheckpointAll();
  // The checkpoints that were made since the last call.
  std::vector<CheckpointFile> TakeCheckpoints() { return std::exchange(unsent_, {}); }
  // How many of the slot's tokens are in a checkpoint.
  size_t Saved(int slot) const { return slots_[slot].contents.saved; }
  // Returns how many are in a checkpoint of another slot, made since this slot was taken, and
  // counts those as saved from now on. The daemon may have dropped older checkpoints.
  size_t CountSavedByOthers(int slot);
  bool IsSingleUse(int slot) const { return slots_[slot].scope.starts_with(kSingleUseScope); }

  size_t Size(int slot) const { return slots_[slot].contents.ids.size(); }
  // The position of the slot's next text token, or of the run of image tokens that it is in.
  llama_pos Position(int slot) const { return PositionAfter(slots_[slot].contents.ids); }
  bool SameScope(int a, int b) const { return slots_[a].scope == slots_[b].scope; }
  // False for recurrent and hybrid models. Their state cannot be rolled back, so it is reused whole
  // or up to a rewind point.
  bool can_rewind() const { return can_rewind_; }

 private:
  struct Slot {
    std::string scope;
    Contents contents;
    bool taken = false;
    uint64_t freed_at = 0;
    size_t offered = 0;  // How many of its request's tokens the daemon's checkpoint has.
    // The value of `bytes_made_` when the slot was last taken, checkpointed and freed. That total
    // only grows, so it also tells whether a checkpoint was made after one of these events.
    struct Stamps {
      uint64_t taken = 0;
      uint64_t saved = 0;
      uint64_t freed = 0;
    } bytes_made;
  };
  // A snapshot that FinishDeferredCopies() restores into `slot` after the next decode.
  struct SavedState {
    int slot;
    Contents contents;
    Snapshot state;
  };

  bool Rewinds(int slot) const;
  bool CopyRewinds(int slot) const;
  size_t Shared(int slot, const std::string& scope, std::span<const llama_token> ids) const;
  // The same, for a copy of the slot.
  size_t SharedByCopy(int slot, const std::string& scope, std::span<const llama_token> ids) const;
  // The tokens that a checkpoint adds to what a request in the slot `into` could get from any slot,
  // or 0 if they are too few to be worth restoring it.
  size_t Gain(const wire::Checkpoint& checkpoint, std::optional<int> into,
              std::span<const llama_token> ids) const;
  // Of `offered` and `recent_`, the one with the most gain. It has no file if none gains.
  CheckpointFile BestCheckpoint(int into, const std::string& scope,
                                std::span<const llama_token> ids,
                                const CheckpointFile* offered) const;
  bool Restore(const CheckpointFile& checkpoint, int slot);
  // Before the slot loses all but `kept` of its tokens. Returns whether it made a checkpoint.
  bool CheckpointBeforeEviction(int slot, size_t kept);
  // `spared` is the number of prefill tokens that the copy would save. Returns false, without
  // copying, if that is too few to be worth it.
  bool Copy(int from, int to, size_t spared, bool may_defer);
  bool SaveState(int slot, int later, uint64_t most_bytes);
  // If the slot cannot return to `size`, it goes back further: to the start of an image's run, to a
  // rewind point, or to nothing.
  void Truncate(int slot, size_t size);

  llama_context* context_;
  llama_memory_t memory_;
  uint64_t spare_bytes_;
  uint64_t checkpoint_bytes_;
  bool can_rewind_;
  size_t window_;  // Of sliding-window attention, or 0.
  // The most KV cells that llama_memory_seq_cp() copies. On a CPU, only cells that have been used
  // are copied (see buffer_overrides.cc).
  size_t copied_cells_;
  std::vector<Slot> slots_;
  uint64_t bytes_made_ = 0;  // Of all checkpoints so far.
  bool warned_of_size_ = false;
  std::vector<CheckpointFile> unsent_;
  // Made for evictions since the last step. The daemon did not have these to offer.
  std::vector<CheckpointFile> recent_;
  uint64_t clock_ = 0;
  std::optional<SavedState> saved_;
  bool copies_wait_ = false;  // A copy is deferred to the next decode.
};

}  // namespace drover
