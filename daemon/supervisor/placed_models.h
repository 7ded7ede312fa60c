#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "daemon/supervisor/deadlines.h"
#include "proto/wire.h"

namespace drover {

using DescriptionPtr = std::shared_ptr<const wire::ModelDescription>;

// Where a model is, and what it takes when it is loaded.
struct ModelFile {
  std::string path;
  uint64_t weight_bytes = 0;
  uint64_t token_bytes = 0;
  uint64_t trained_context = 0;
};

// A model on one device.
struct PlacedModel {
  enum Stage { kAbsent, kLoading, kProbing, kReady, kUnloading };

  // One that failed gets no requests, so only another try can show that it works.
  bool wanted() const { return !removed && (pinned || in_demand || !error.empty()); }

  // What it takes of the device's memory.
  uint64_t Bytes() const;

  ModelSettings settings;
  ModelFile file;       // Its path is empty until the store has it.
  bool on_cpu = false;  // Its parked conversations are then in the device's memory too.
  bool fetch_failed = false;
  Stage stage = kAbsent;
  DescriptionPtr description;  // From kProbing on.
  // The worker's arithmetic, if the model's results were exact when it was last loaded; or empty.
  std::string exact_on;
  absl::Time load_started;
  absl::Time last_used;

  bool pinned = true;
  bool in_demand = false;  // Some request is open for it.
  bool leaving = false;    // It takes no more calls, and is unloaded when it has none.
  bool removed = false;    // And then forgotten.
  std::string too_large;   // Why it can never have room, if that is so.
  absl::Time wanted_since = absl::InfinitePast();
  absl::Time idle_since;
  absl::Time ready_at;

  // Since it was last ready.
  int failures = 0;
  std::string error;  // Set once it is known not to load, so that requests need not wait for it.
  int crashes = 0;    // Of the worker, while this model was loading.
  absl::Time retry_at = absl::InfinitePast();
};

// Decides what one device loads next, and keeps a model that will not load from harming the rest.
// Models load one at a time, so a crash during a load has one suspect.
class PlacedModels {
 public:
  PlacedModels(const Supervision& rules, const std::vector<ModelSettings>& models);

  std::vector<PlacedModel>& all() { return models_; }
  const std::vector<PlacedModel>& all() const { return models_; }
  PlacedModel& Get(const std::string& name);
  const PlacedModel& Get(const std::string& name) const;
  PlacedModel* Find(const std::string& name);
  // Or unloading.
  const PlacedModel* Loading() const;
  bool AnyReady() const;
  // After one crash in a model's load, a request may as well have been the cause. So the second try
  // has the worker to itself, for up to `stall_timeout`.
  absl::Time ReservedUntil() const;

  // Null if there is nothing to load now; room is not considered. With `busy`, the worker has
  // requests to lose.
  PlacedModel* NextToLoad(bool busy, Deadlines& deadlines);

  void OnReady(PlacedModel& model, absl::Time now);
  void OnLoadFailed(PlacedModel& model, std::string error, absl::Time now, double random);
  // The model that a crash at this moment is pinned on, if any.
  const PlacedModel* OnCrash(absl::Time now, double random);
  void UnloadAll();
  void ForgetFailures();

 private:
  const Supervision& rules_;
  std::vector<PlacedModel> models_;
};

}  // namespace drover
