// The state of models and workers, as operators and health checks see it.
#pragma once

#include "daemon/pool/device_set.h"
#include "drover/v1/inference.pb.h"

namespace drover {

struct ModelStatus {
  // Whether the model passes health checks: it is ready, would be loaded on demand, or is being
  // switched by a reload, while its requests wait.
  bool InService() const {
    return state == v1::MODEL_STATE_READY ||
           (state != v1::MODEL_STATE_UNAVAILABLE && (switching || (!pinned && !failing)));
  }

  ModelSettingsPtr settings;
  v1::ModelState state = v1::MODEL_STATE_LOADING;
  absl::Status problem;  // Why the model is unavailable, or OK.
  // True unless the store has reported a failure, so also true during a fetch.
  bool has_file = false;
  bool configured = true;
  DescriptionPtr description;  // As ModelRegistry::Model::KnownDescription().
  int context = 0;             // The size that it has, or would be loaded with. 0 if not known.
  std::string real_path;       // As in ModelFile.
  std::optional<absl::Time> last_used;
  bool pinned = true;
  bool failing = false;    // All of its devices have failed, and are being tried again.
  bool exact = false;      // Results are bit-identical in any batch, and on all of its devices.
  bool switching = false;  // A reload is changing it, or going back.
  bool arriving = false;   // A reload has added it, and it has not been ready yet.
  int running = 0;
  int waiting = 0;
  double cache_use = 0;       // The share of its KV cache that running requests hold.
  wire::Footprint footprint;  // Empty until the store has its file.
  // The memory that it is estimated to take where it is loaded, and the part that is not on a CPU.
  uint64_t memory_bytes = 0;
  uint64_t accelerator_bytes = 0;
  absl::Duration unloads_in;  // If it gets no further request. Infinite if it is pinned.
};

std::vector<ModelStatus> OnlyConfigured(std::span<const ModelStatus> models);

// The model that makes the daemon as a whole fail its health checks, or null. One that is arriving,
// or is not configured, does not.
const ModelStatus* FindUnhealthy(std::span<const ModelStatus> models);

ModelStatus StatusOfModel(const std::string& name, const ModelRegistry& models,
                          const DeviceSet& devices, const RequestRegistry& requests,
                          absl::Time now);

v1::ListLoadedModelsResponse StatusOfLoaded(const DeviceSet& devices, absl::Time now);

// Sets `healthy` if every worker is ready, and every configured model is loaded or can be loaded on
// demand. Lists a stored model only while it is loaded, wanted or failing to load.
v1::ListWorkersResponse StatusOfWorkers(const ModelRegistry& models, const DeviceSet& devices,
                                        const RequestRegistry& requests);

}  // namespace drover
