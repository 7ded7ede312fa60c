#pragma once

#include <functional>

#include "daemon/supervisor/placed_models.h"
#include "daemon/supervisor/worker_session.h"

namespace drover {

// Loads and unloads the models of one worker: sends the load, probe and unload commands that
// PlacedModels and residency.h decide on, and applies their results. A probe is a test decode that
// shows that a model works. Owned by the Supervisor, and used on the host's thread only.
class ModelLoader {
 public:
  using Emit =
      std::function<void(v1::EventKind kind, const std::string& message, const std::string& model)>;

  struct Limits {
    uint64_t memory_budget = 0;
    absl::Duration model_turn;
    absl::Duration stop_grace;  // The extra time that an unload may take.
  };

  // All references must outlive this object.
  ModelLoader(PlacedModels& models, const Supervision& rules, Host& host, Emit emit)
      : models_(models), rules_(rules), host_(host), emit_(std::move(emit)) {}

  // Drops removed models, and marks those too large for the budget. Needs no running worker.
  void CheckFit(uint64_t memory_budget, uint64_t memory_limit);
  // Sends the loads, unloads and probes that are due. The worker must have opened its device, and
  // must not be draining.
  void Advance(WorkerSession& session, const Limits& limits, Deadlines& deadlines);
  // Takes the result of a check against `memory_limit`. A worker that is over it first gets
  // `drain_timeout` to unload the models that are only in the store.
  bool MustReplaceWorker(bool over_limit, absl::Time now);
  // Handles the report of one of the supervisor's own calls (ticket 0). Returns true if the report
  // made a model ready. An error is a failed trial, in words that complete "the worker ...".
  absl::StatusOr<bool> OnReport(WorkerSession& session, const WorkerSession::Received& call,
                                const wire::Report& report);

 private:
  void LoadOrUnload(WorkerSession& session, const Limits& limits, Deadlines& deadlines);
  wire::Command LoadCommand(const PlacedModel& model, uint64_t memory_budget) const;
  void OnLoadReport(WorkerSession& session, PlacedModel& model, const wire::Report& report);
  absl::StatusOr<bool> OnTestReport(WorkerSession& session, PlacedModel& model,
                                    const wire::Report& report);

  PlacedModels& models_;
  const Supervision& rules_;
  Host& host_;
  Emit emit_;
  absl::Time shed_by_ = absl::InfiniteFuture();  // Finite while stored models are being unloaded.
  bool exact_ = false;                           // What the last new model's probe said.
};

}  // namespace drover
