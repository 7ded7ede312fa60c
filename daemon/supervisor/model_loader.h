#pragma once

#include <functional>

#include "daemon/supervisor/placed_models.h"
#include "daemon/supervisor/worker_session.h"

namespace drover {

// Makes a worker hold the models that it should: sends the loads, probes and unloads that
// PlacedModels and the residency policy decide on, and applies their results.
class ModelLoader {
 public:
  using Emit =
      std::function<void(v1::EventKind kind, const std::string& message, const std::string& model)>;

  struct Limits {
    uint64_t memory_budget = 0;
    absl::Duration model_turn;
    absl::Duration stop_grace;  // The extra time that an unload may take.
  };

  // All references must outlive it.
  ModelLoader(PlacedModels& models, const Supervision& rules, Host& host, Emit emit)
      : models_(models), rules_(rules), host_(host), emit_(std::move(emit)) {}

  // Finds the models that cannot fit. It needs no worker.
  void CheckFit(uint64_t memory_budget);
  // For a worker that is open, and not draining.
  void Advance(WorkerSession& session, const Limits& limits, Deadlines& deadlines);
  // Takes the report of a call that no request made. True if it has made a model ready.
  bool OnReport(WorkerSession& session, const WorkerSession::Received& call,
                const wire::Report& report);

 private:
  void LoadOrUnload(WorkerSession& session, const Limits& limits, Deadlines& deadlines);
  wire::Command LoadCommand(const PlacedModel& model, uint64_t memory_budget) const;
  void OnLoadReport(WorkerSession& session, PlacedModel& model, const wire::Report& report);

  PlacedModels& models_;
  const Supervision& rules_;
  Host& host_;
  Emit emit_;
};

}  // namespace drover
