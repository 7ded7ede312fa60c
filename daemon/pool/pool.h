#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/pool/dispatcher.h"
#include "daemon/pool/recovery.h"
#include "daemon/pool/status.h"

namespace drover {

// The service's way in to the workers. It admits requests, and drives the classes that do the rest:
//
//   ModelRegistry     what each model is          Dispatcher   from the queue to a worker
//   RequestRegistry   where each request is       Recovery     from a worker back, and after a
//   crash DeviceSet         the supervisors
//
// It does no I/O but through `Host`, and is used on the host's thread only. The owner calls
// Advance() after every input, and at the time that it returns.
class Pool final : private Supervisor::Listener {
 public:
  struct Observers {
    std::function<void(const v1::Event&)> on_event;
    // The states of models may have changed.
    std::function<void()> on_change;
  };

  // `host` must outlive it.
  Pool(const Settings& settings, Host& host, Observers observers);

  // Does what is due, and returns when it next has something to do.
  absl::Time Advance();

  // Admits a request, or refuses it at once. Its caller then gets OnDescribed() or OnFailed(), from
  // a later Advance(). `needs_slot` is false for a request that only tokenizes.
  absl::StatusOr<Ticket> Open(const std::string& model, bool needs_slot, std::string request_id,
                              std::shared_ptr<JobCaller> caller);
  // Runs a command until its last report. It follows OnDescribed(), or an earlier command's end.
  void Run(Ticket ticket, wire::Command command);
  // Cancels what the request is doing, if it is still open. Its caller hears nothing more.
  void Close(Ticket ticket) { requests_.Close(ticket); }

  // Drops no request. A model that is removed, or must be loaded again, first serves those it has.
  void Reconfigure(const Settings& settings);
  // Where the store put a source, or why it could not.
  void SetModelFile(const std::string& source, const absl::StatusOr<ModelFile>& file);
  // Keeps the model loaded; or unloads it, and from then on loads it on demand.
  absl::Status Pin(const std::string& name, bool pinned);

  // Shows as unhealthy from now on, but serves as before.
  void AnnounceShutdown() { changed_ = announced_ = true; }
  // Refuses new requests, fails those left after `grace`, and then stops the workers.
  void ShutDown(absl::Duration grace);
  // Every worker has stopped, or is stuck.
  bool HasShutDown() const;
  bool shutting_down() const { return shutdown_deadline_.has_value(); }
  bool stopping() const { return announced_ || shutting_down(); }

  const ModelRegistry& models() const { return models_; }
  const std::vector<std::unique_ptr<Supervisor>>& devices() const { return devices_.all(); }
  absl::StatusOr<Supervisor*> FindDevice(std::string_view name) { return devices_.Find(name); }
  std::vector<ModelStatus> Models() const;
  v1::ListWorkersResponse Workers() const;

 private:
  void OnCallReport(Ticket ticket, const wire::Report& report) override {
    recovery_.OnCallReport(ticket, report);
  }
  void OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                   bool only_calls) override {
    recovery_.OnCallsLost(from, tickets, crash, only_calls);
  }
  void OnEvent(Supervisor& from, v1::Event event) override;

  void OnModelsChanged();
  void AdvanceModelChanges();
  void AdvanceShutdown(Deadlines& deadlines);

  Host& host_;
  Observers observers_;
  Limits limits_;
  Supervision rules_;
  ModelRegistry models_;
  DeviceSet devices_;
  RequestRegistry requests_;
  Dispatcher dispatcher_;
  Recovery recovery_;
  bool changed_ = true;  // The state of a model or a device has, since the last Advance().
  bool announced_ = false;
  std::optional<absl::Time> shutdown_deadline_;
};

}  // namespace drover
