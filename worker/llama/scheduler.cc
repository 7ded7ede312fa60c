#include "worker/llama/scheduler.h"

#include <algorithm>

#include "worker/llama/cache/compaction.h"

namespace drover {
namespace {

constexpr int64_t kMaxChunk = 256;
// How long a prefill chunk may delay decoding sequences. This is multiplied by the ratio of waiting
// prompts to decoding sequences, if that is above 1.
constexpr absl::Duration kHurriedStep = absl::Milliseconds(200);
// Each step reads all the weights, so prefill in smaller chunks than this would be slow. It would
// also measure a longer time for each token, and shrink the next chunk further.
constexpr int64_t kMinHurriedChunk = 64;
// A request waits a step for another to prefill their common prefix, if that saves at least this
// many tokens.
constexpr size_t kWorthAStep = 8;

}  // namespace

// The most prefill tokens for one step. `held_up` counts the decoding sequences that the chunk
// delays, plus one if other models are waiting. No step may take so long that it looks like a hang.
size_t Scheduler::ChunkSize(size_t held_up, size_t prompts) const {
  if (last_chunk_.tokens == 0) return kMaxChunk;
  const auto fits = [&](absl::Duration time, int64_t least) {
    const int64_t tokens = time * last_chunk_.tokens / last_chunk_.time;
    return static_cast<size_t>(std::clamp(tokens, std::min(least, kMaxChunk), kMaxChunk));
  };
  // A small chunk's time may be mostly the fixed cost of reading the weights. So if the last chunk
  // was within the budget, allow at least twice its size.
  const bool in_time = last_chunk_.time < step_budget_;
  const size_t chunk = fits(step_budget_, in_time ? 2 * last_chunk_.tokens : 1);
  if (held_up == 0) return chunk;
  return std::min(chunk,
                  fits(kHurriedStep * std::max<size_t>(prompts / held_up, 1), kMinHurriedChunk));
}

// The number of the sequence's tokens that may be prefilled in one chunk. If the model is not
// bit-exact, a prompt's last token gets its own step, as it does after a full prefix cache hit, so
// that both cases give the same reply. A chunk also ends at an image, and where a rewind point is
// due.
size_t Scheduler::PrefillableTokens(const Sequence& sequence, bool exact) const {
  const size_t cached = cache_.Size(sequence.slot);
  const auto rewind_point = std::ranges::upper_bound(sequence.rewind_points, cached);
  size_t end = rewind_point != sequence.rewind_points.end() ? *rewind_point
                                                            : sequence.ids.size() - (exact ? 0 : 1);
  if (const ImageRun* run = sequence.RunFrom(cached)) end = std::min(end, run->begin);
  return end - cached;
}

// The length of the prefix that `leader` shares with `sequence`, if enough of it remains to be
// prefilled that waiting for `leader` is worthwhile. Otherwise 0.
size_t Scheduler::PendingCommonPrefix(const Sequence& leader, const Sequence& sequence) const {
  if (!cache_.can_rewind() || !cache_.SameScope(leader.slot, sequence.slot) ||
      UncachedTokens(leader) <= kWorthAStep || UncachedTokens(sequence) <= kWorthAStep)
    return 0;
  const size_t common = CommonPrefix(leader.ids, sequence.CacheKey());
  return common >= std::max(cache_.Size(leader.slot), cache_.Size(sequence.slot)) + kWorthAStep
             ? common
             : 0;
}

// Returns whether `sequence` should wait for `leader` to prefill their common prefix. May shorten
// the leader's chunk.
bool Scheduler::Follow(BatchEntry& leader, const Sequence& sequence, bool exact) const {
  const size_t common = PendingCommonPrefix(*leader.sequence, sequence);
  // Stop the leader at the end of the common prefix. The rest of both prompts is then prefilled in
  // one batch, before either starts decoding and makes the chunks smaller.
  if (common > 0 && leader.tokens == PrefillableTokens(*leader.sequence, exact))
    leader.tokens = std::min(leader.tokens, common - cache_.Size(leader.sequence->slot));
  return common > 0;
}

void Scheduler::CompactSlots(std::vector<Sequence>& sequences) {
  std::vector<SlotUse> slots(slots_, SlotUse::kFree);
  // Only sequences that have produced a token are moved, so that a move never delays a first token.
  for (const Sequence& sequence : sequences) {
    const bool replying = UncachedTokens(sequence) == 1 && sequence.cached &&
                          sequence.ids.size() > sequence.prompt_size;
    slots[sequence.slot] = replying ? SlotUse::kDecoding : SlotUse::kPrefilling;
  }
  const std::optional<SlotMove> change = NextCompactionMove(slots);
  if (change && cache_.Swap(change->from, change->to))
    std::ranges::find(sequences, change->from, &Sequence::slot)->slot = change->to;
}

std::vector<Scheduler::BatchEntry> Scheduler::Plan(std::vector<Sequence>& sequences, bool exact,
                                                   bool others_waiting) {
  for (const Sequence& sequence : sequences) {
    if (UncachedTokens(sequence) > 1) cache_.Recall(sequence.slot, sequence.CacheKey());
  }
  // Look up the prefix cache again at every step, since another sequence may have prefilled the
  // prefix by now. A sequence waits until the common prefix is complete, so as to copy it only
  // once.
  for (Sequence& sequence : sequences) {
    sequence.waits = std::ranges::any_of(sequences, [&](const Sequence& other) {
      return cache_.Size(other.slot) > cache_.Size(sequence.slot) &&
             PendingCommonPrefix(other, sequence) > 0;
    });
    if (UncachedTokens(sequence) > 1 && !sequence.waits)
      cache_.Reuse(sequence.slot, sequence.CacheKey());
  }
  CompactSlots(sequences);
  std::vector<BatchEntry> entries;
  std::vector<Sequence*> reading;
  for (Sequence& sequence : sequences) {
    if (UncachedTokens(sequence) == 1) {
      entries.push_back({&sequence, 1});
    } else if (!IsAtImage(sequence)) {
      reading.push_back(&sequence);
    }
  }
  // Prefill in order of arrival, but put short prompts first on every other step, so that neither
  // long nor short prompts can starve.
  short_first_ = !short_first_;
  std::ranges::stable_partition(reading, [&](const Sequence* sequence) {
    return short_first_ && UncachedTokens(*sequence) <= kMaxChunk;
  });
  size_t room = ChunkSize(entries.size() + (others_waiting ? 1 : 0), reading.size());
  size_t logits_room = wire::kMaxExtraLogits;
  for (Sequence* sequence : reading) {
    if (room == 0) break;
    if (std::ranges::any_of(entries,
                            [&](BatchEntry& entry) { return Follow(entry, *sequence, exact); }) ||
        sequence->waits)
      continue;
    size_t tokens = std::min(room, PrefillableTokens(*sequence, exact));
    if (sequence->scoring()) {
      const size_t plain = std::min(tokens, sequence->FirstLogits() - cache_.Size(sequence->slot));
      tokens = std::min(tokens, plain + logits_room);
      logits_room -= tokens - plain;
    }
    if (tokens > 0) entries.push_back({sequence, tokens});
    room -= tokens;
  }
  std::ranges::sort(entries, {}, [](const BatchEntry& entry) { return entry.sequence->slot; });
  if (reading.empty() && draft_cost_ && cache_.can_rewind()) AddDrafts(entries, *draft_cost_);
  return entries;
}

void Scheduler::AddDrafts(std::vector<BatchEntry>& entries, const StepCost& cost) {
  const size_t room = std::min(cost.max_tokens, ChunkSize(0, 0));
  if (entries.size() >= room) return;
  std::vector<Draft> drafts(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    Sequence& sequence = *entries[i].sequence;
    const size_t written = sequence.ids.size() - sequence.prompt_size;
    const size_t left = sequence.plan.max_tokens() - written - 1;
    const size_t most = std::min(room - entries.size(), left);
    // Do not draft for the first token, since that would delay it.
    if (written > 0 && most > 0) {
      drafts[i] =
          std::max(sequence.guide->Guess(most, left), sequence.drafter.Guess(sequence.ids, most),
                   [](const Draft& a, const Draft& b) { return a.Worth() < b.Worth(); });
    }
    drafts[i].depth = sequence.ids.size();
  }
  CutDrafts(drafts, cost);
  for (size_t i = 0; i < entries.size(); ++i) entries[i].draft = std::move(drafts[i].ids);
}

}  // namespace drover
