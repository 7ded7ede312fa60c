#pragma once

#include <span>
#include <string>
#include <vector>

#include "daemon/supervisor/deadlines.h"
#include "daemon/supervisor/placed_model.h"
#include "drover/v1/admin.pb.h"

namespace drover {

// The models of one device. Decides which is loaded next, and keeps a model that will not load from
// harming the rest. Models load one at a time, so a crash during a load has one suspect.
class PlacedModels {
 public:
  // `rules` must outlive it.
  explicit PlacedModels(const Supervision& rules) : rules_(rules) {}

  // Makes these the device's models. Any other is evicted, and then dropped by DropRemoved().
  void Assign(const std::vector<ModelAssignment>& assignments, bool on_cpu);
  void DropRemoved();

  std::span<PlacedModel> all() { return models_; }
  std::span<const PlacedModel> all() const { return models_; }
  // The model must be there.
  PlacedModel& Get(const std::string& name);
  const PlacedModel& Get(const std::string& name) const;
  // The one that is being loaded, first probed or unloaded, or null.
  const PlacedModel* InTransition() const;
  // After one crash during a model's load, a request may as well have been the cause. So the second
  // try has the worker to itself until this time, which is at most `stall_timeout` away.
  absl::Time ReservedUntil() const;

  // Null if there is nothing to load now. Free memory is not considered. With `busy`, the worker
  // has requests to lose.
  PlacedModel* NextToLoad(bool busy, Deadlines& deadlines);
  // Records the failure and schedules the next try.
  void OnLoadFailed(PlacedModel& model, std::string error, absl::Time now, double random);
  // The model that is to blame for a crash at this moment, or null.
  const PlacedModel* OnCrash(absl::Time now, double random);

  // READY, STARTING or NO_MODEL: the public state of a running worker with these models.
  v1::WorkerState RunningState() const;
  void Describe(v1::Worker& worker) const;

 private:
  const Supervision& rules_;
  std::vector<PlacedModel> models_;
};

}  // namespace drover
