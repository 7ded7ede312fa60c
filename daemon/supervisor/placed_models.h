#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "daemon/supervisor/deadlines.h"
#include "daemon/supervisor/placed_model.h"
#include "drover/v1/admin.pb.h"

namespace drover {

// The models of one device. Decides which is loaded next, and keeps a model that fails to load from
// disrupting the others. Models load one at a time, so that a crash during a load points to one
// model. Owned by the Supervisor, and used on the host's thread only.
class PlacedModels {
 public:
  // `rules` must outlive this object.
  explicit PlacedModels(const Supervision& rules) : rules_(rules) {}

  // Replaces the device's set of models. A model that is not in `assignments` is evicted, and
  // DropRemoved() erases it once it is unloaded.
  void Assign(const std::vector<ModelAssignment>& assignments, bool on_cpu);
  void DropRemoved();

  std::span<PlacedModel> all() { return models_; }
  std::span<const PlacedModel> all() const { return models_; }
  // The model must be on this device.
  PlacedModel& Get(const std::string& name);
  const PlacedModel& Get(const std::string& name) const;
  // The model that is being loaded, probed for the first time or unloaded. Null if there is none.
  const PlacedModel* InTransition() const;
  // The time until which the worker is reserved for a load, and gets no requests. The first crash
  // during a model's load could also have been caused by a request, so the second attempt runs
  // alone, for at most `stall_timeout`.
  absl::Time ReservedUntil() const;

  // The model to load next, or null if none is due. Free memory is not considered. `busy` means
  // that the worker has open calls, and skips models whose load has crashed it before.
  PlacedModel* NextToLoad(bool busy, Deadlines& deadlines);
  // Records the failure and schedules the next try.
  void OnLoadFailed(PlacedModel& model, std::string error, absl::Time now, double random);
  // Records a worker crash against the model that is loading, if any. Returns that model if the
  // crash is blamed on it, and otherwise null.
  const PlacedModel* OnCrash(absl::Time now, double random);

  // READY, STARTING or NO_MODEL: the public state of a running worker with these models.
  v1::WorkerState RunningState() const;
  void Describe(v1::Worker& worker) const;

 private:
  void Reindex();

  const Supervision& rules_;
  std::map<std::string, size_t> index_;  // Into `models_`, by name.
  std::vector<PlacedModel> models_;
};

}  // namespace drover
