#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "daemon/supervisor/backoff.h"
#include "daemon/supervisor/calls.h"
#include "daemon/supervisor/history.h"
#include "daemon/supervisor/host.h"
#include "daemon/supervisor/lifecycle.h"
#include "daemon/supervisor/placed_models.h"
#include "daemon/supervisor/watchdog.h"

namespace drover {

// Keeps a worker running on one device, with its models loaded. It carries out what the state
// machine and the policies beside it decide. Used on the host's thread only; the owner calls
// Advance() after every input, and when the deadlines says.
class Supervisor final : private ProcessListener {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    // A checked report of a request's call. After the last, the call is closed.
    virtual void OnCallReport(Ticket ticket, const wire::Report& report) = 0;
    // These calls will get no more reports. `crash` is null for a stop that was asked for;
    // otherwise the listener adds the request ids, and the request that is to blame, if it knows.
    // With `only_calls`, the worker was doing nothing else: no load, probe or barrier.
    virtual void OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                             bool only_calls) = 0;
    // Every change of state or of a model's readiness comes with an event.
    virtual void OnEvent(Supervisor& from, v1::Event event) = 0;
  };

  // `rules`, `host` and `listener` must outlive it.
  Supervisor(DeviceSettings device, const std::vector<ModelSettings>& models,
             const Supervision& rules, Host& host, Listener& listener);

  void Advance(Deadlines& deadlines);

  const std::string& name() const { return device_.name; }
  const PlacedModel& model(const std::string& name) const { return models_.Get(name); }
  // With no file, the store could not get the model.
  void SetModelFile(const std::string& model, const std::optional<ModelFile>& file);
  // Adds the model, or gives it new settings. With `reload`, what is loaded of it is replaced.
  void Place(const ModelSettings& settings, bool reload);
  // It is unloaded once its calls have ended.
  void Remove(const std::string& model);
  bool HasModels() const { return !models_.all().empty(); }
  void Pin(const std::string& model, bool pinned);
  void Unload(const std::string& model);
  void SetDemand(const std::string& model, bool in_demand);
  // Takes the changed rules too. Its worker is replaced only if it would have started otherwise.
  void Reconfigure(const DeviceSettings& device, absl::Duration model_turn);

  // Whether it takes calls for the model now.
  bool Serves(const std::string& model) const;
  // OK if it does, or soon may. Otherwise why a request should not wait for it.
  absl::Status Availability(const std::string& model) const;
  // It has given up on the model, or has not got back to where it was before a crash.
  bool HasFailed(const std::string& model) const {
    return !Serves(model) && (recovering_ || !Availability(model).ok());
  }
  const CallLedger& calls() const { return calls_; }
  bool IsLoading() const { return models_.Loading() != nullptr; }
  // Requests should stay away until then, so that a model's load is tried on its own.
  absl::Time ReservedUntil() const { return models_.ReservedUntil(); }

  // Needs Serves(). Sets the command's id, and returns it.
  uint64_t Call(Ticket ticket, wire::Command& command);
  void Cancel(uint64_t call);
  // A small call of our own on the worker's thread that `next` will use. Until it is answered, the
  // worker may still be stuck in a cancelled call.
  void SendBarrier(const wire::Command& next);

  // Both let running calls end first, up to `drain_timeout`, unless `now`.
  void Disable(bool now);
  void Restart(bool now);
  void Enable();

  const CrashHistory& history() const { return history_; }
  // The crash no longer counts against the device.
  void Discount(uint64_t crash, const std::string& culprit);

  v1::WorkerState State() const;
  // All but the queue's length, which the pool knows.
  v1::Worker Status() const;

 private:
  // What is known of the current process, worker or reset command.
  struct Run {
    std::unique_ptr<HostProcess> process;
    bool is_reset = false;
    absl::Time started;
    Watchdog watchdog;
    bool greeted = false;
    std::optional<absl::Time> ready_since;
    absl::Time next_memory_check;
    bool over_memory = false;
    std::optional<std::string> fault;  // Why it is being stopped, if nobody asked.
  };

  void OnReport(const wire::Report& report) override;
  void OnBroken(const std::string& why) override;
  void OnGone(ExitStatus status) override;

  void Apply(lifecycle::Event event);
  void Start(bool reset);
  void Kill();
  void Fault(const std::string& why);
  void CountCrash(bool had_requests);
  void EndRun(const std::optional<ExitStatus>& status);
  void AdvanceWorker(Run& run, Deadlines& deadlines);
  void CheckMemory(Run& run, Deadlines& deadlines);
  void LoadAndProbe(Run& run, Deadlines& deadlines);
  void MoveModels(Run& run, Deadlines& deadlines);
  void CheckFit();
  uint64_t Budget() const;
  void SendProbe(const std::string& model);
  void OnProcessReport(Run& run, const wire::Report& report);
  // Two workers for which this is equal compute an exact model alike.
  std::string Arithmetic() const;
  void OnOwnReport(Run& run, PlacedModel& model, const wire::Report& report);
  void Emit(v1::EventKind kind, const std::string& message, const std::string& model = "");
  void PublishState();

  DeviceSettings device_;
  const Supervision& rules_;
  Host& host_;
  Listener& listener_;
  PlacedModels models_;
  RestartPolicy policy_;
  CallLedger calls_;
  CrashHistory history_;

  lifecycle::State state_ = lifecycle::State::kWaiting;
  absl::Time entered_;  // When state_ was.
  bool enabled_ = true;
  bool recovering_ = false;
  std::unique_ptr<Run> run_;
  absl::Time start_at_ = absl::InfinitePast();
  enum class Quarantine { kNone, kBeforeReset, kAfterReset } quarantine_ = Quarantine::kNone;

  v1::WorkerState published_ = v1::WORKER_STATE_UNSPECIFIED;
  std::string description_;
  std::vector<std::string> instruction_sets_;
  std::string kernels_;
  uint64_t device_memory_ = 0;
  absl::Duration model_turn_ = Limits().model_turn;
  std::string last_exit_;
  int starts_ = 0;
  uint64_t late_frames_ = 0;
};

}  // namespace drover
