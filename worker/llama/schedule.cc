// Which tokens go into a step of a LlamaModel.
#include <algorithm>

#include "worker/llama/cache/compaction.h"
#include "worker/llama/model.h"

namespace drover {
namespace {

constexpr int64_t kMaxChunk = 256;
// How long a chunk may hold up running replies, times as much as waiting prompts outnumber them.
constexpr absl::Duration kHurriedStep = absl::Milliseconds(200);
// Each step reads all the weights, so prefill in smaller chunks than this would be slow. It would
// also measure a longer time for each token, and shrink the next chunk further.
constexpr int64_t kMinHurriedChunk = 64;
// A request waits a step for another to read their common start, if that spares so many tokens.
constexpr size_t kWorthAStep = 8;

}  // namespace

// The most prompt tokens for one step. No step may take so long that it looks like a hang.
size_t LlamaModel::ChunkSize(size_t held_up, size_t prompts) const {
  if (last_chunk_.tokens == 0) return kMaxChunk;
  const auto fits = [&](absl::Duration time, int64_t least) {
    const int64_t tokens = time * last_chunk_.tokens / last_chunk_.time;
    return static_cast<size_t>(std::clamp(tokens, std::min(least, kMaxChunk), kMaxChunk));
  };
  // Most of a small chunk's time may be the reading of the weights, so one that fits is doubled.
  const bool in_time = last_chunk_.time < parts_.step_budget;
  const size_t chunk = fits(parts_.step_budget, in_time ? 2 * last_chunk_.tokens : 1);
  if (held_up == 0) return chunk;
  return std::min(chunk,
                  fits(kHurriedStep * std::max<size_t>(prompts / held_up, 1), kMinHurriedChunk));
}

// The tokens that may go in one chunk. For a model that is not exact, a prompt's last token has a
// step of its own, as it has when the rest is cached, so that both give the same reply.
size_t LlamaModel::Readable(const Call& call) const { return Unread(call) - (exact() ? 0 : 1); }

// The start that `leader` has in common with `call`, if enough of that is still to be read; or 0.
size_t LlamaModel::SoonShared(const Call& leader, const Call& call) const {
  if (!cache_.can_rewind() || Unread(leader) <= kWorthAStep || Unread(call) <= kWorthAStep)
    return 0;
  const size_t common = CommonPrefix(leader.ids, call.ids);
  return common >= std::max(cache_.Size(leader.slot), cache_.Size(call.slot)) + kWorthAStep ? common
                                                                                            : 0;
}

// Whether `call` waits for what `leader` reads in this step.
bool LlamaModel::Follow(Share& leader, const Call& call) const {
  const size_t common = SoonShared(*leader.call, call);
  // Their own ends then go in one batch, before any reply makes the chunks small.
  if (common > 0 && leader.tokens == Readable(*leader.call))
    leader.tokens = std::min(leader.tokens, common - cache_.Size(leader.call->slot));
  return common > 0;
}

void LlamaModel::CompactSlots() {
  std::vector<SlotUse> slots(parts_.slots, SlotUse::kFree);
  // No first token waits for a move.
  for (const Call& call : calls_) {
    const bool replying = Unread(call) == 1 && call.cached && call.ids.size() > call.prompt_size;
    slots[call.slot] = replying ? SlotUse::kDecoding : SlotUse::kPrefilling;
  }
  const std::optional<SlotMove> change = NextCompactionMove(slots);
  if (change && cache_.Swap(change->from, change->to))
    std::ranges::find(calls_, change->from, &Call::slot)->slot = change->to;
}

// The shares are in the order of their slots.
std::vector<LlamaModel::Share> LlamaModel::PlanStep(bool hurry) {
  for (const Call& call : calls_) {
    if (Unread(call) > 1) cache_.Recall(call.slot, call.ids);
  }
  // Each looks again at every step: another may have read its prefix by now. It copies that once.
  for (Call& call : calls_) {
    call.waits = std::ranges::any_of(calls_, [&](const Call& other) {
      return cache_.Size(other.slot) > cache_.Size(call.slot) && SoonShared(other, call) > 0;
    });
    if (Unread(call) > 1 && !call.waits) cache_.Reuse(call.slot, call.ids);
  }
  CompactSlots();
  std::vector<Share> shares;
  std::vector<Call*> reading;
  for (Call& call : calls_) {
    if (Unread(call) == 1) {
      shares.push_back({&call, 1});
    } else {
      reading.push_back(&call);
    }
  }
  // In order of arrival, but on every other step short prompts go first: neither kind can starve.
  short_first_ = !short_first_;
  std::ranges::stable_partition(
      reading, [&](const Call* call) { return short_first_ && Unread(*call) <= kMaxChunk; });
  size_t room = ChunkSize(shares.size() + (hurry ? 1 : 0), reading.size());
  for (Call* call : reading) {
    if (room == 0) break;
    if (std::ranges::any_of(shares, [&](Share& share) { return Follow(share, *call); }) ||
        call->waits)
      continue;
    shares.push_back({call, std::min(room, Readable(*call))});
    room -= shares.back().tokens;
  }
  std::ranges::sort(shares, {}, [](const Share& share) { return share.call->slot; });
  if (reading.empty() && tuning_.draft_cost && cache_.can_rewind())
    AddDrafts(shares, *tuning_.draft_cost);
  return shares;
}

void LlamaModel::AddDrafts(std::vector<Share>& shares, const StepCost& cost) {
  const size_t room = std::min(cost.max_tokens, ChunkSize(0, 0));
  if (shares.size() >= room) return;
  std::vector<Draft> drafts(shares.size());
  for (size_t i = 0; i < shares.size(); ++i) {
    Call& call = *shares[i].call;
    const size_t written = call.ids.size() - call.prompt_size;
    const size_t left = call.plan.max_tokens() - written - 1;
    const size_t most = std::min(room - shares.size(), left);
    // The first token is not kept waiting.
    if (written > 0 && most > 0) {
      drafts[i] = std::max(call.guide->Guess(most, left), call.drafter.Guess(call.ids, most),
                           [](const Draft& a, const Draft& b) { return a.Worth() < b.Worth(); });
    }
    drafts[i].depth = call.ids.size();
  }
  CutDrafts(drafts, cost);
  for (size_t i = 0; i < shares.size(); ++i) shares[i].draft = std::move(drafts[i].ids);
}

}  // namespace drover
