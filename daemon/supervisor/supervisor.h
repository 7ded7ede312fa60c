#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "daemon/supervisor/backoff.h"
#include "daemon/supervisor/history.h"
#include "daemon/supervisor/lifecycle.h"
#include "daemon/supervisor/model_loader.h"

namespace drover {

// Keeps one worker process running on one device: starts it, stops it, and restarts it after a
// crash, as lifecycle::Next and RestartPolicy decide. A WorkerSession talks to the process, and a
// ModelLoader keeps its models loaded.
//
// Used on the host's thread only. The owner must call Advance() after every input event, and at the
// next deadline.
class Supervisor final : private ProcessListener {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    // Delivers a validated report of a request's call. The last report closes the call.
    virtual void OnCallReport(Ticket ticket, const wire::Report& report) = 0;
    // The worker was stopped, so these calls will get no more reports. `crash` is null if the stop
    // was deliberate. Otherwise the listener adds the request ids to `crash`, and names the request
    // to blame if it knows. `only_calls` means that the worker had none of the supervisor's own
    // calls (a load, probe or barrier) open.
    virtual void OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                             bool only_calls) = 0;
    // The crash with this id in the device's history was not the fault of the requests in it: the
    // worker was killed from outside, or has since died in a trial without them.
    virtual void OnCrashExcused(Supervisor& from, uint64_t crash) = 0;
    // The worker has made a checkpoint, and says that it is of `model`.
    virtual void OnCheckpoint(Supervisor& from, const std::string& model,
                              const wire::Checkpoint& checkpoint, SharedFd file) = 0;
    // Called for every change of the worker's state or of a model's readiness.
    virtual void OnEvent(Supervisor& from, v1::Event event) = 0;
  };

  // `rules`, `host` and `listener` must outlive this object.
  Supervisor(DeviceSettings device, const Supervision& rules, Host& host, Listener& listener);

  void Advance(Deadlines& deadlines);

  const std::string& name() const { return device_.name; }
  const DeviceSettings& settings() const { return device_; }
  // From the last worker that opened the device.
  const DeviceInfo& info() const { return info_; }
  uint64_t MemoryBudget() const;
  // Lowers the default memory budget, for a device that shares RAM with others. 0 undoes that.
  void SetRamShare(uint64_t bytes) { ram_share_ = bytes; }
  // Also picks up changes to `rules`. Restarts the worker if a setting that it was started with has
  // changed.
  void Reconfigure(const DeviceSettings& device, absl::Duration model_turn);

  // Replaces the device's set of models. A model left out is unloaded once its calls have ended.
  void Assign(const std::vector<ModelAssignment>& models);
  const PlacedModels& models() const { return models_; }
  const PlacedModel& model(const std::string& name) const { return models_.Get(name); }
  void SetContext(const std::string& model, int context) { models_.Get(model).SetContext(context); }
  void Unload(const std::string& model) { models_.Get(model).Evict(); }
  void KeepAlive(const std::string& model, absl::Duration time) {
    models_.Get(model).KeepAlive(time);
  }
  void SetDemand(const std::string& model, bool in_demand) {
    models_.Get(model).SetDemand(in_demand, host_.Now());
  }

  // Whether the worker accepts calls for the model now.
  bool Serves(const std::string& model) const;
  // OK if the worker serves the model, or may soon. Otherwise the reason why a request should not
  // wait for this device.
  absl::Status Availability(const std::string& model) const;
  // Whether the device has given up on the model, or has not yet recovered from a crash.
  bool HasFailed(const std::string& model) const {
    return !Serves(model) && (crashes_since_ready_ > 0 || !Availability(model).ok());
  }
  int crashes_since_ready() const { return crashes_since_ready_; }

  const CallLedger& calls() const { return calls_; }
  // Opens a call, sets the command's id and sends it. Serves() must be true for the model.
  void Send(Ticket ticket, wire::Command& command, SharedFd checkpoint);
  void Cancel(uint64_t call) { run_->session->Cancel(call); }
  // Sends a small call of the supervisor's own (a barrier) to the worker thread that will run
  // `next`. Until the barrier is answered, that thread may still be stuck in a cancelled call, so a
  // hang must not be blamed on `next`.
  void SendBarrier(const wire::Command& next);

  bool enabled() const { return enabled_; }
  // Whether the worker has opened its device, and is not being stopped.
  bool IsRunning() const { return state_ == lifecycle::State::kRunning; }
  // Unless `now` is set, both first let running calls finish, for up to `drain_timeout`.
  void Disable(bool now);
  void Restart(bool now);
  // Undoes Disable(), a drain or a quarantine. A drain that applies new settings continues.
  void Enable();

  const CrashHistory& history() const { return history_; }
  // Blames an earlier crash on `culprit`, so that it no longer counts against the device.
  void ReassignBlame(uint64_t crash, const std::string& culprit);

  v1::WorkerState State() const;
  // Fills in everything but the queue length, which only the pool knows.
  v1::Worker Status() const;

 private:
  // The current process: a worker, or the device's reset command.
  struct Run {
    DeviceSettings started_with;
    bool is_reset = false;
    absl::Time started;
    // How long the worker gets to exit before SIGKILL. A reload only raises it, because vendors'
    // programs that started with an earlier, longer `quit_timeout` may still be running.
    absl::Duration stop_grace;
    std::unique_ptr<HostProcess> process;    // Null if it could not be started.
    std::unique_ptr<WorkerSession> session;  // Null for a reset command or a failed start.
    std::optional<absl::Time> ready_since;
    absl::Time next_memory_check;
    bool over_memory = false;
    // Why the process is being stopped, unless that is deliberate.
    std::optional<CrashCause> fault;
    bool blamed_request = false;
    bool failed_trial = false;
    bool blamed_model = false;
  };
  enum class Quarantine { kNone, kBeforeReset, kAfterReset };

  void OnReport(const wire::Report& report) override;
  void OnBroken(const std::string& why) override;
  void OnGone(ExitStatus status) override { EndRun(status); }

  void Apply(lifecycle::Event event);
  void Start(bool reset);
  void AdvanceWorker(Run& run, Deadlines& deadlines);
  void CheckMemory(Run& run, absl::Time now);
  void OnRecovered();
  void Fault(CrashKind kind, std::string_view why);
  void Kill();
  void RecordCrash(const CrashCause& cause, std::span<const Ticket> tickets, bool only_calls);
  void CountAgainstDevice(bool had_requests);
  void Schedule(const RestartPolicy::Verdict& verdict);
  void ReviewCrash(const std::optional<ExitStatus>& status);
  void EndRun(const std::optional<ExitStatus>& status);
  void Emit(v1::EventKind kind, const std::string& message, const std::string& model = "");
  void PublishState();

  DeviceSettings device_;
  absl::Duration model_turn_ = Limits().model_turn;
  const Supervision& rules_;
  Host& host_;
  Listener& listener_;
  PlacedModels models_;
  ModelLoader loader_;
  RestartPolicy policy_;
  CallLedger calls_;
  CrashHistory history_;
  // The crashes that are blamed on a request, until a trial shows that the device works without it.
  std::map<uint64_t, std::string> unproven_;  // The model of each, by the crash's id.

  lifecycle::State state_ = lifecycle::State::kWaiting;
  absl::Time entered_;  // When state_ was entered.
  bool enabled_ = true;
  int crashes_since_ready_ = 0;
  Quarantine quarantine_ = Quarantine::kNone;
  absl::Time start_at_ = absl::InfinitePast();
  std::unique_ptr<Run> run_;

  v1::WorkerState published_ = v1::WORKER_STATE_UNSPECIFIED;
  DeviceInfo info_;
  uint64_t ram_share_ = 0;
  std::string last_exit_;
  int starts_ = 0;
};

}  // namespace drover
