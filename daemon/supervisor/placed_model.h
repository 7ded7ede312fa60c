#pragma once

#include <string>

#include "absl/time/time.h"
#include "daemon/supervisor/model_assignment.h"
#include "daemon/supervisor/model_lifecycle.h"
#include "daemon/supervisor/model_size.h"

namespace drover {

// One model on one device: its assignment from the model registry, its model_lifecycle state, and
// its load failures.
class PlacedModel {
 public:
  using State = model_lifecycle::State;

  // Load failures since the model was last ready.
  struct Failures {
    int count = 0;
    int crashes = 0;    // Worker crashes while this model was loading.
    std::string error;  // Set once the model is known not to load, so that requests fail at once.
    absl::Time retry_at = absl::InfinitePast();
  };
  struct Times {
    absl::Time load_started;
    absl::Time ready_at;
    absl::Time last_run;  // The last time that the model made progress on a request, or was probed.
    absl::Time idle_since;
    absl::Time wanted_since = absl::InfinitePast();
  };

  // With `on_cpu`, the model's `parked_memory` (for checkpoints) counts as device memory.
  PlacedModel(ModelAssignment assignment, bool on_cpu)
      : assignment_(std::move(assignment)), on_cpu_(on_cpu) {}

  const std::string& name() const { return settings().name; }
  const ModelSettings& settings() const { return *assignment_.settings; }
  const ModelAssignment& assignment() const { return assignment_; }
  const wire::Footprint& footprint() const;  // Empty until the model has its file.
  State state() const { return state_; }
  const Failures& failures() const { return failures_; }
  const Times& times() const { return times_; }
  const DescriptionPtr& description() const { return description_; }  // Null unless it is loaded.
  // The worker's DeviceInfo::Arithmetic(), if the model was exact (its results bit-identical in any
  // batch) when it last loaded. Otherwise empty.
  const std::string& exact_on() const { return exact_on_; }
  // Why the model can never fit in the device's memory. Empty if it can fit.
  const std::string& too_large() const { return too_large_; }
  bool on_cpu() const { return on_cpu_; }
  bool removed() const { return removed_; }
  bool pinned() const { return assignment_.pinned && !removed_; }
  bool in_demand() const { return in_demand_; }
  // Whether the model should be loaded. A model that failed to load gets no requests, and so no
  // demand. It therefore stays wanted until a retry succeeds, as does one that needs a trial.
  // A stored model that fails is retried only for a request, so that it cannot go on crashing the
  // worker of the configured ones.
  bool wanted() const {
    const bool retries = settings().configured ? needs_trial_ || !failures_.error.empty()
                                               : needs_trial_ && failures_.crashes < 2;
    return !removed_ && (pinned() || in_demand_ || retries);
  }
  // Whether the model must answer a built-in request (see trial.h) before it is ready again.
  bool needs_trial() const { return needs_trial_; }
  // The context that the model has, or would be loaded with now. 0 if that is not known yet.
  int context() const;
  ContextRange context_range() const { return ContextRangeOf(settings(), footprint()); }
  // The context from SetContext(), or else the least.
  int ContextToLoad() const;
  // The device memory that the model needs: its `memory` setting, or else an estimate.
  uint64_t BytesWith(int context) const;
  uint64_t Bytes() const { return BytesWith(ContextToLoad()); }
  uint64_t LeastBytes() const { return BytesWith(context_range().least); }
  // How long the model stays loaded while it is not wanted.
  absl::Duration idle_limit() const { return keep_alive_.value_or(settings().idle_unload); }

  // Replaces the assignment. Evicts the model if a new file or new settings require loading it
  // again.
  void Assign(ModelAssignment assignment, bool on_cpu);
  // Takes the result of ChooseContexts(), or 0 for none. Evicts the model if its context changes.
  void SetContext(int context);
  // Evicts the model, and marks it for PlacedModels::DropRemoved().
  void Remove();
  void Evict() { Apply(model_lifecycle::Event::kEvict); }
  // Evicts a model that has been idle for its idle_limit().
  void Expire();
  // `in_demand` says whether the model has any open request.
  void SetDemand(bool in_demand, absl::Time now);
  // Sets idle_limit(), until the model expires, or is neither loaded nor in demand.
  void KeepAlive(absl::Duration time) { keep_alive_ = time; }
  void SetTooLarge(std::string why) { too_large_ = std::move(why); }
  void SetFailures(Failures failures) { failures_ = std::move(failures); }
  void RequireTrial() { needs_trial_ = true; }

  void OnLoadSent(absl::Time now);
  void OnLoaded(DescriptionPtr description);
  void OnLoadFailed() { Apply(model_lifecycle::Event::kLoadFailed); }
  // Returns true if this was the first probe after a load, which makes the model ready.
  bool OnProbed(const std::string& exact_on, absl::Time now);
  void OnRun(absl::Time now) { times_.last_run = now; }
  void OnUnloadSent() { Apply(model_lifecycle::Event::kUnloadSent); }
  void OnUnloaded(absl::Time now);
  void OnWorkerOpened(const std::string& arithmetic);
  void OnWorkerGone() { Apply(model_lifecycle::Event::kWorkerGone); }

 private:
  void Apply(model_lifecycle::Event event);

  ModelAssignment assignment_;
  bool on_cpu_;
  bool removed_ = false;
  bool in_demand_ = false;
  bool needs_trial_ = false;
  int chosen_context_ = 0;
  State state_ = State::kAbsent;
  DescriptionPtr description_;
  std::string exact_on_;
  std::string too_large_;
  Failures failures_;
  Times times_;
  std::optional<absl::Duration> keep_alive_;
};

}  // namespace drover
