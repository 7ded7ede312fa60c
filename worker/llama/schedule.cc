// Which tokens go into a step of a LlamaModel.
#include <algorithm>
#include <bit>

#include "worker/llama/model.h"

namespace drover {
namespace {

constexpr int64_t kMaxChunk = 256;
// How long a chunk may hold up running replies, times as much as waiting prompts outnumber them;
// and the least that is worth reading even so, since a smaller batch takes much longer for each
// token.
constexpr absl::Duration kHurriedStep = absl::Milliseconds(200);
constexpr int64_t kMinHurriedChunk = 32;
// A request waits a step for another to read their common start, if that spares so many tokens.
constexpr size_t kWorthAStep = 8;

}  // namespace

// Logits vary slightly with the shape of a batch. So a prompt that is alone is cut by the clock
// only on a device so slow that a full chunk would look like a hang.
size_t LlamaModel::ChunkSize(size_t held_up, size_t prompts) const {
  const auto fits = [&](absl::Duration time, int64_t least) {
    return std::bit_floor<size_t>(std::clamp(time / token_time_, least, kMaxChunk));
  };
  const size_t chunk = fits(parts_.step_budget, 1);
  if (held_up == 0) return chunk;
  return std::min(chunk,
                  fits(kHurriedStep * std::max<size_t>(prompts / held_up, 1), kMinHurriedChunk));
}

// If `leader` is about to read a start that it has in common with `call`, that waits for it.
bool LlamaModel::Follow(Share& leader, const Call& call) const {
  const size_t read = cache_.Size(leader.call->slot);
  if (!cache_.can_rewind() || Unread(*leader.call) == 1 || Unread(call) <= kWorthAStep ||
      read > cache_.Size(call.slot))
    return false;
  const size_t common = CommonStart(leader.call->ids, call.ids);
  if (common < cache_.Size(call.slot) + kWorthAStep) return false;
  // Their own ends then go in one batch, before any reply makes the chunks small.
  if (leader.tokens + 1 == Unread(*leader.call))
    leader.tokens = std::min(leader.tokens, common - read);
  return true;
}

std::vector<LlamaModel::Share> LlamaModel::PlanStep(bool hurry) {
  if (std::exchange(has_newcomer_, false) && tuning_.tidy) cache_.Tidy();
  std::vector<Share> shares;
  std::vector<Call*> reading;
  for (Call& call : calls_) {
    // It looks again at each step: another may have read its prefix by now.
    if (Unread(call) > 1) cache_.Reuse(call.slot, call.ids);
    if (Unread(call) == 1) {
      shares.push_back({&call, 1});
    } else {
      reading.push_back(&call);
    }
  }
  if (reading.empty() && tuning_.draft_cost && cache_.can_rewind())
    AddDrafts(shares, *tuning_.draft_cost);
  // In order of arrival, but on every other step short prompts go first: neither kind can starve.
  short_first_ = !short_first_;
  std::ranges::stable_partition(
      reading, [&](const Call* call) { return short_first_ && Unread(*call) <= kMaxChunk; });
  size_t room = ChunkSize(shares.size() + (hurry ? 1 : 0), reading.size());
  for (Call* call : reading) {
    if (room == 0) break;
    if (std::ranges::any_of(shares, [&](Share& share) { return Follow(share, *call); })) continue;
    // The last token has a step of its own, as it has when the rest is cached: the same logits.
    const size_t rest = Unread(*call) - 1;
    // The last two chunks are alike, since a small one would be slow for its size.
    shares.push_back({call, rest <= room ? rest : std::min(room, (rest + 1) / 2)});
    room -= shares.back().tokens;
  }
  return shares;
}

void LlamaModel::AddDrafts(std::vector<Share>& shares, const StepCost& cost) {
  const size_t room = std::min(kMaxDraftedStep, ChunkSize(0, 0));
  if (shares.size() >= room) return;
  std::vector<Draft> drafts(shares.size());
  for (size_t i = 0; i < shares.size(); ++i) {
    Call& call = *shares[i].call;
    const size_t written = call.ids.size() - call.prompt_size;
    const size_t most = std::min(room - shares.size(), call.plan.max_tokens() - written - 1);
    // The first token is not kept waiting.
    if (written == 0 || most == 0) continue;
    drafts[i] = std::max(call.guide->Guess(most), call.echo.Guess(call.ids, most),
                         [](const Draft& a, const Draft& b) { return a.Worth() < b.Worth(); });
  }
  CutDrafts(drafts, cost);
  for (size_t i = 0; i < shares.size(); ++i) shares[i].draft = std::move(drafts[i].ids);
}

}  // namespace drover
