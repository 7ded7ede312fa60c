#pragma once

#include <llama-cpp.h>

#include <deque>
#include <list>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "worker/llama/base/batch.h"
#include "worker/llama/base/loaded_model.h"
#include "worker/llama/cache/checkpoint_pacer.h"
#include "worker/llama/image_scheduler.h"
#include "worker/llama/sampling/sampler.h"
#include "worker/llama/scheduler.h"

namespace drover {

// A generative model on libllama, with continuous batching. Each step runs the batch that its
// Scheduler plans, and samples the next tokens. Then it does what its ImageScheduler chooses.
class LlamaModel final : public LoadedModel {
 public:
  struct Tuning {
    std::optional<StepCost> draft_cost;  // Unset turns speculative decoding off.
    SlotCache::Limits cache;
    std::string cache_layout;  // Empty if it makes no checkpoints.
    bool on_cpu = false;
  };

  // `images` is null for a model that takes only text.
  LlamaModel(Parts parts, const Tuning& tuning, std::unique_ptr<ImageEncoder> images);

  wire::ModelDescription Describe() const override;
  absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const override;
  absl::Status Probe() override;
  absl::Status Start(uint64_t id, const wire::Generate& call, SharedFd checkpoint) override;
  void Cancel(uint64_t id) override;
  bool Busy() const override { return !sequences_.empty() || !starting_.empty(); }
  absl::Status Step(bool others_waiting, std::vector<wire::Report>& reports) override;
  std::vector<CheckpointFile> TakeCheckpoints(bool unloading) override;

 private:
  // A call that has no slot yet. The guide of a resumed call must first replay the reply so far,
  // and its checkpoint must be verified.
  struct Starting {
    Sequence sequence;
    std::string cache_scope;
    size_t replayed = 0;  // An index into the sequence's ids.
    std::optional<CheckpointFile> offered;
    CheckpointVerifier verifier;
  };

  struct DueCheckpoint {
    int slot;
    // For one after a prefill: how many tokens were in a checkpoint before it.
    std::optional<size_t> saved_at_start;
  };

  // Works for a short time, and returns true once the call has moved into `sequences_`.
  absl::StatusOr<bool> Continue(Starting& call);
  absl::StatusOr<absl::Duration> Decode(const llama_batch& batch, bool measure);
  absl::Status StepText(std::vector<Scheduler::BatchEntry>& entries,
                        std::vector<wire::Report>& reports);
  absl::Status StepImage(const ImageScheduler::Choice& choice, bool others_waiting,
                         absl::Duration text_time, std::vector<wire::Report>& reports);
  absl::Status PrefillImage(Sequence& sequence, const ImageRun& run, bool others_waiting);
  // Call before a sequence's tokens are decoded.
  void NoteCached(Sequence& sequence) const;
  // Call after they are.
  wire::Report ProgressOf(Sequence& sequence) const;
  // `work` is the sequence's share of the step that it has just been in.
  void PlanCheckpoint(Sequence& sequence, absl::Duration work);
  bool MakeCheckpoint(const DueCheckpoint& due);
  absl::StatusOr<std::span<const float>> LogitsAt(int index) const;
  absl::StatusOr<Sample> SampleAt(int index, const Sequence& sequence);
  absl::Status ScorePrompt(const Scheduler::BatchEntry& entry, wire::Report& report);
  absl::Status AddToken(Sequence& sequence, int logits_index, wire::Report& report);
  absl::Status AddTokens(const Scheduler::BatchEntry& entry, wire::Report& report);

  std::string cache_layout_;
  SlotCache cache_;
  Scheduler scheduler_;
  std::unique_ptr<ImageEncoder> images_;
  std::optional<ImageScheduler> image_scheduler_;  // Set with `images_`.
  CheckpointPacer pacer_;
  std::deque<DueCheckpoint> due_;  // After the last step.
  Sampler sampler_;
  Batch batch_{wire::kMaxBatch};
  std::list<Starting> starting_;
  std::vector<Sequence> sequences_;  // In order of arrival.
};

}  // namespace drover
