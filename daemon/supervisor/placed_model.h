#pragma once

#include <string>

#include "absl/time/time.h"
#include "daemon/supervisor/model_assignment.h"
#include "daemon/supervisor/model_lifecycle.h"

namespace drover {

// One model on one device: what the registry wants of it, where it is in model_lifecycle, and its
// record of failures.
class PlacedModel {
 public:
  using State = model_lifecycle::State;

  // Since it was last ready.
  struct Failures {
    int count = 0;
    int crashes = 0;    // Of the worker, while this model was loading.
    std::string error;  // Set once it is known not to load, so that requests do not wait for it.
    absl::Time retry_at = absl::InfinitePast();
  };
  struct Times {
    absl::Time load_started;
    absl::Time ready_at;
    absl::Time last_run;  // Its last step or probe.
    absl::Time idle_since;
    absl::Time wanted_since = absl::InfinitePast();
  };

  // With `on_cpu`, its parked conversations take the device's memory too.
  PlacedModel(ModelAssignment assignment, bool on_cpu)
      : assignment_(std::move(assignment)), on_cpu_(on_cpu) {}

  const std::string& name() const { return settings().name; }
  const ModelSettings& settings() const { return *assignment_.settings; }
  const ModelAssignment& assignment() const { return assignment_; }
  State state() const { return state_; }
  const Failures& failures() const { return failures_; }
  const Times& times() const { return times_; }
  const DescriptionPtr& description() const { return description_; }  // Null unless it is loaded.
  // The worker's arithmetic, if the model's results were exact when it last loaded; or empty.
  const std::string& exact_on() const { return exact_on_; }
  // Why it can never fit in the device's memory, or empty.
  const std::string& too_large() const { return too_large_; }
  bool on_cpu() const { return on_cpu_; }
  bool removed() const { return removed_; }
  bool pinned() const { return assignment_.pinned && !removed_; }
  bool in_demand() const { return in_demand_; }
  // A model that failed gets no requests, so it stays wanted until another try succeeds.
  bool wanted() const { return !removed_ && (pinned() || in_demand_ || !failures_.error.empty()); }
  // What it takes of the device's memory.
  uint64_t Bytes() const;

  // Evicts what is loaded if the new settings would load differently.
  void Assign(ModelAssignment assignment, bool on_cpu);
  // Evicts it for good.
  void Remove();
  void Evict() { Apply(model_lifecycle::Event::kEvict); }
  // Whether any request is open for it.
  void SetDemand(bool in_demand, absl::Time now);
  void SetTooLarge(std::string why) { too_large_ = std::move(why); }
  void SetFailures(Failures failures) { failures_ = std::move(failures); }

  void OnLoadSent(absl::Time now);
  void OnLoaded(DescriptionPtr description);
  void OnLoadFailed() { Apply(model_lifecycle::Event::kLoadFailed); }
  // True if that has made it ready.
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
  State state_ = State::kAbsent;
  DescriptionPtr description_;
  std::string exact_on_;
  std::string too_large_;
  Failures failures_;
  Times times_;
};

}  // namespace drover
