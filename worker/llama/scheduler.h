#pragma once

#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "worker/llama/cache/slots.h"
#include "worker/llama/sequence.h"

namespace drover {

// Decides which tokens go into each batch: one for every decoding sequence, together with a chunk
// of prefill or else with speculative drafts. It also applies the prefix cache, and compacts the
// slots.
class Scheduler {
 public:
  // One sequence's part of a batch.
  struct BatchEntry {
    Sequence* sequence;
    size_t tokens;
    std::vector<llama_token> draft;
    int logits_index = 0;  // The batch index of the last of `tokens`. The draft's logits follow it.
  };

  // `cache` must outlive the scheduler. Without a `draft_cost`, speculative decoding is off.
  Scheduler(SlotCache& cache, int slots, absl::Duration step_budget,
            std::optional<StepCost> draft_cost)
      : cache_(cache), slots_(slots), step_budget_(step_budget), draft_cost_(draft_cost) {}

  // The next batch, in the order of slots. `sequences` are in order of arrival. With
  // `others_waiting`, other models are waiting for their turn.
  std::vector<BatchEntry> Plan(std::vector<Sequence>& sequences, bool exact, bool others_waiting);

  // Records the time of a prefill step, or of the first probe, which sizes the next prefill chunk.
  void OnTimed(int64_t tokens, absl::Duration time) { last_chunk_ = {tokens, time}; }
  bool has_timing() const { return last_chunk_.tokens > 0; }

  // The number of the sequence's tokens that are not in the KV cache yet.
  size_t UncachedTokens(const Sequence& sequence) const {
    return sequence.ids.size() - cache_.Size(sequence.slot);
  }

  // Such a sequence is in no batch from Plan(), until ImageScheduler has taken it past the image.
  bool IsAtImage(const Sequence& sequence) const {
    return IsImageId(sequence.ids[cache_.Size(sequence.slot)]);
  }
  size_t ChunkSize(size_t held_up, size_t prompts) const;

 private:
  struct TimedStep {
    int64_t tokens = 0;
    absl::Duration time;
  };

  size_t PrefillableTokens(const Sequence& sequence, bool exact) const;
  size_t PendingCommonPrefix(const Sequence& leader, const Sequence& sequence) const;
  bool Follow(BatchEntry& leader, const Sequence& sequence, bool exact) const;
  void CompactSlots(std::vector<Sequence>& sequences);
  void AddDrafts(std::vector<BatchEntry>& entries, const StepCost& cost);

  SlotCache& cache_;
  int slots_;
  absl::Duration step_budget_;
  std::optional<StepCost> draft_cost_;
  bool short_first_ = false;
  TimedStep last_chunk_;
};

}  // namespace drover
