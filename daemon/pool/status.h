// The state of models and workers, as operators and health checks see it.
#pragma once

#include "daemon/pool/device_set.h"
#include "drover/v1/inference.pb.h"

namespace drover {

struct ModelStatus {
  // What health checks ask of it.
  bool InService() const {
    return state == v1::MODEL_STATE_READY ||
           (!pinned && state != v1::MODEL_STATE_UNAVAILABLE && !failing);
  }

  ModelSettingsPtr settings;
  v1::ModelState state = v1::MODEL_STATE_LOADING;
  absl::Status problem;        // Why it is unavailable.
  bool has_file = false;       // Or may yet get one: the store has reported no failure.
  DescriptionPtr description;  // Null until it has been loaded once.
  bool pinned = true;
  bool failing = false;  // All of its devices have failed, and are being tried again.
  bool exact = false;    // Its results are bit-identical in any batch, and on all of its devices.
  int running = 0;
  int waiting = 0;
  double cache_use = 0;  // The share of its KV cache that running requests hold.
};

ModelStatus StatusOfModel(const ModelRegistry::Model& model, const DeviceSet& devices,
                          const RequestRegistry& requests);

// `healthy` is set if every worker is ready, and every model is loaded or can be on demand.
v1::ListWorkersResponse StatusOfWorkers(const ModelRegistry& models, const DeviceSet& devices,
                                        const RequestRegistry& requests);

}  // namespace drover
