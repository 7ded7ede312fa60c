#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/pool/dispatcher.h"
#include "daemon/pool/recovery.h"
#include "daemon/pool/rollout.h"

namespace drover {

// The service's interface to the workers. It admits requests, and owns and drives these classes:
//
//   ModelRegistry     each model's settings, file and description
//   RequestRegistry   each request's state
//   DeviceSet         the supervisors, one for each device
//   CheckpointKeeper  the KV caches that outlive workers
//   Dispatcher        moves requests from the queue to workers
//   Recovery          records progress, and resumes or fails requests after a crash
//   Rollout           follows a reload, so that it can be undone
//
// It does I/O only through `Host`, and is used on the host's thread only. The owner must call
// Advance() after every input event, and at the time that Advance() returns.
class Pool final : private Supervisor::Listener {
 public:
  struct Observers {
    std::function<void(const v1::Event&)> on_event;
    // The states of models may have changed.
    std::function<void()> on_change;
    CheckpointKeeper::Observers checkpoints;
  };

  // `host` must outlive this object.
  Pool(const Settings& settings, Host& host, Observers observers);

  // Does all work that is due, and returns the time at which it must next be called.
  absl::Time Advance();

  // Admits a request, or refuses it at once. If admitted, `caller` gets OnDescribed() or OnFailed()
  // from a later Advance(). `needs_slot` is false for a request that only tokenizes.
  absl::StatusOr<Ticket> Open(const std::string& model, bool needs_slot, std::string request_id,
                              std::shared_ptr<JobCaller> caller, const Claim& claim);
  // Queues a command, which then runs until its last report. Legal only after OnDescribed(), or
  // after the last report of the request's previous command.
  void Run(Ticket ticket, wire::Command command);
  // Cancels and closes the request, if it is still open. Its JobCaller gets no more callbacks.
  // A request that succeeded is not blamed for the crashes that it shared with others.
  void Close(Ticket ticket, bool succeeded) { requests_.Close(ticket, succeeded); }

  // Applies new settings without dropping a running request. A model that is removed, or must be
  // loaded again, first finishes its open requests.
  void Reconfigure(const Settings& settings);
  // Like Reconfigure(), and also takes up replaced files. Models that it would remove stay until
  // those that it adds are downloaded. If a model fails, goes back to the last settings that
  // worked. `done` gets the outcome and the settings then in force, unless another call comes
  // first.
  using Settled = std::function<void(const absl::Status& outcome, const Settings& in_force)>;
  void Reload(const Settings& settings, const SourceFiles& files, Settled done);
  // Records the store's result for a model source: its file, or the error.
  void SetModelFile(const std::string& source, const absl::StatusOr<ModelFile>& file);
  // Takes up a file that has replaced that of a configured source, once running requests have
  // ended.
  void RenewModelFile(const std::string& source, const ModelFile& file);
  // Replaces the list of the store's models, which are served as the settings say.
  void SetStored(std::vector<StoredFile> stored);
  // No other source will get a file. Fails the requests that wait for a removed model's download.
  void OnFetchingOnly(const std::vector<std::string>& sources);
  // With `pinned`, keeps the model loaded. Otherwise unloads it, and from then on loads it on
  // demand.
  absl::Status Pin(const std::string& name, bool pinned);
  // If the model is loaded on demand, it may stay idle for `time` in place of its `idle_unload`,
  // until it is next unloaded.
  void KeepAlive(const std::string& name, absl::Duration time);

  // Exchanges the list of the checkpoints on disk.
  void SwapDiskCheckpoints(std::vector<CheckpointPtr>& list) {
    checkpoints_.cache().SwapOnDisk(list);
  }
  uint64_t checkpoint_bytes() const { return checkpoints_.cache().bytes(); }

  // Makes health checks fail from now on, while requests are still served.
  void AnnounceShutdown() { changed_ = announced_ = true; }
  // Each request gets a higher ticket than all before it.
  Ticket last_ticket() const { return requests_.last_ticket(); }
  bool HasForegroundRequestsUpTo(Ticket last) const;
  // Whether one of those has now been waiting for its model or a slot for longer than `duration`.
  bool HasWaitingForegroundRequestsUpTo(Ticket last, absl::Duration duration) const;
  // Fails the requests up to `last` with SHUTTING_DOWN.
  void EndRequestsUpTo(Ticket last);
  // Refuses new requests, fails any still open after `grace`, and then stops the workers.
  void ShutDown(absl::Duration grace);
  // Whether ShutDown() has finished: no request is open, and every worker is stopped or stuck.
  bool HasShutDown() const;
  bool shutting_down() const { return shutdown_deadline_.has_value(); }
  bool stopping() const { return announced_ || shutting_down(); }

  const ModelRegistry& models() const { return models_; }
  const std::vector<std::unique_ptr<Supervisor>>& devices() const { return devices_.all(); }
  absl::StatusOr<Supervisor*> FindDevice(std::string_view name) { return devices_.Find(name); }
  // The configured models in the config's order, and then the stored ones.
  std::vector<ModelStatus> Models() const;
  v1::ListLoadedModelsResponse Loaded() const { return StatusOfLoaded(devices_, host_.Now()); }
  v1::ListWorkersResponse Workers() const;

 private:
  void OnCallReport(Ticket ticket, const wire::Report& report) override {
    recovery_.OnCallReport(ticket, report);
  }
  void OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                   bool only_calls) override {
    recovery_.OnCallsLost(from, tickets, crash, only_calls);
  }
  void OnCrashExcused(Supervisor& from, uint64_t crash) override {
    recovery_.OnCrashExcused(from, crash);
  }
  void OnCheckpoint(Supervisor& from, const std::string& model, const wire::Checkpoint& checkpoint,
                    SharedFd file) override {
    checkpoints_.OnMade(from, model, std::make_shared<Checkpoint>(checkpoint, std::move(file)));
  }
  void OnEvent(Supervisor& from, v1::Event event) override;

  void Apply(const Settings& settings, const SourceFiles& files);
  // Returns true if the reload has moved on, so that the pool must be advanced again.
  bool AdvanceRollout();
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
  CheckpointKeeper checkpoints_;
  Dispatcher dispatcher_;
  Recovery recovery_;
  Settings proven_;  // What a failed reload goes back to.
  struct Reloading {
    Rollout rollout;
    Settings settings;
    Settled done;  // Null while going back.
    // Set while the old models stay because `settings` wait for a download: the files so far.
    std::optional<SourceFiles> gathered;
    absl::Status download_problem;
  };
  std::unique_ptr<Reloading> reloading_;
  bool changed_ = true;  // A model or device has changed state since the last Advance().
  bool announced_ = false;
  std::optional<absl::Time> shutdown_deadline_;
};

}  // namespace drover
