#pragma once

#include <llama-cpp.h>

#include <vector>

#include "absl/time/time.h"
#include "worker/llama/base/batch.h"
#include "worker/llama/base/loaded_model.h"
#include "worker/llama/cache/slots.h"
#include "worker/llama/draft/ngram_drafter.h"
#include "worker/llama/sampling/reply_guide.h"
#include "worker/llama/sampling/sampler.h"

namespace drover {

// Continuous batching on libllama. Each step decodes one token for every running reply, together
// with a chunk of the waiting prompts, or else with drafts.
class LlamaModel final : public LoadedModel {
 public:
  static constexpr int kMaxBatch = 512;

  struct Tuning {
    std::optional<StepCost> draft_cost;  // Nothing for no drafts.
    uint64_t parked_bytes = 0;
  };

  LlamaModel(Parts parts, const Tuning& tuning);

  wire::ModelDescription Describe() const override;
  absl::Status Probe() override;
  absl::Status Start(uint64_t id, const wire::Generate& call) override;
  void Cancel(uint64_t id) override;
  bool Busy() const override { return !calls_.empty(); }
  absl::Status Step(bool hurry, std::vector<wire::Report>& reports) override;

 private:
  struct Call {
    uint64_t id;
    int slot;
    wire::Plan plan;
    std::vector<llama_token> ids;  // The prompt, then the reply.
    size_t prompt_size;
    std::unique_ptr<ReplyGuide> guide;
    NgramDrafter drafter{0};
    std::optional<size_t> cached;  // Set when it first reads.
    bool waits = false;            // For another that is reading their common start.
  };
  // A call's share of one step.
  struct Share {
    Call* call;
    size_t tokens;
    std::vector<llama_token> draft;
    int logits_index = 0;  // Of the last of `tokens`. The draft's follow.
  };
  struct TimedStep {
    int64_t tokens = 0;
    absl::Duration time;
  };

  size_t Unread(const Call& call) const { return call.ids.size() - cache_.Size(call.slot); }

  // schedule.cc: what a step holds.
  size_t ChunkSize(size_t held_up, size_t prompts) const;
  size_t Readable(const Call& call) const;
  size_t SoonShared(const Call& leader, const Call& call) const;
  bool Follow(Share& leader, const Call& call) const;
  void CompactSlots();
  std::vector<Share> PlanStep(bool hurry);
  void AddDrafts(std::vector<Share>& shares, const StepCost& cost);

  // model.cc: running it.
  absl::Status Decode(bool measure);
  absl::StatusOr<Sample> SampleAt(int index, const Call& call);
  absl::Status AddToken(Call& call, int logits_index, wire::Report& report);
  absl::Status AddTokens(const Share& share, wire::Report& report);

  Tuning tuning_;
  SlotCache cache_;
  Sampler sampler_;
  Batch batch_{kMaxBatch};
  std::vector<Call> calls_;  // In order of arrival.
  bool short_first_ = false;
  TimedStep last_chunk_;  // The last step that read a prompt, or else the first probe.
};

}  // namespace drover
