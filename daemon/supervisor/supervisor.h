#pragma once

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
// crash, as lifecycle::Next and RestartPolicy decide. A WorkerSession speaks to the process, and a
// ModelLoader keeps its models loaded.
//
// Used on the host's thread only. The owner calls Advance() after every input, and at the next
// deadline.
class Supervisor final : private ProcessListener {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    // A checked report of a request's call. After the last one, the call is closed.
    virtual void OnCallReport(Ticket ticket, const wire::Report& report) = 0;
    // These calls will get no more reports. `crash` is null if the stop was asked for. Otherwise
    // the listener adds the request ids to it, and the request that is to blame if it knows. With
    // `only_calls`, the worker had no load, probe or barrier open.
    virtual void OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                             bool only_calls) = 0;
    // Sent for every change of state, and of a model's readiness.
    virtual void OnEvent(Supervisor& from, v1::Event event) = 0;
  };

  // `rules`, `host` and `listener` must outlive it.
  Supervisor(DeviceSettings device, const Supervision& rules, Host& host, Listener& listener);

  void Advance(Deadlines& deadlines);

  const std::string& name() const { return device_.name; }
  // Also applies changed rules. The worker is replaced if it would now be started differently.
  void Reconfigure(const DeviceSettings& device, absl::Duration model_turn);

  // Makes these its models. Any other is unloaded once its calls have ended.
  void Assign(const std::vector<ModelAssignment>& models);
  const PlacedModels& models() const { return models_; }
  const PlacedModel& model(const std::string& name) const { return models_.Get(name); }
  void Unload(const std::string& model) { models_.Get(model).Evict(); }
  void SetDemand(const std::string& model, bool in_demand) {
    models_.Get(model).SetDemand(in_demand, host_.Now());
  }

  // Whether it takes calls for the model now.
  bool Serves(const std::string& model) const;
  // OK if it does, or soon may. Otherwise why a request should not wait for it.
  absl::Status Availability(const std::string& model) const;
  // It has given up on the model, or has not yet recovered from a crash.
  bool HasFailed(const std::string& model) const {
    return !Serves(model) && (recovering_ || !Availability(model).ok());
  }

  const CallLedger& calls() const { return calls_; }
  // Needs Serves(). Opens a call, and sets the command's id.
  void Send(Ticket ticket, wire::Command& command);
  void Cancel(uint64_t call) { run_->session->Cancel(call); }
  // Sends a small call of our own to the worker's thread that will run `next`. Until that is
  // answered, the thread may still be stuck in a cancelled call, so a hang is not the fault of
  // `next`.
  void SendBarrier(const wire::Command& next);

  // Both let running calls end first, for up to `drain_timeout`, unless `now` is set.
  void Disable(bool now);
  void Restart(bool now);
  // Undoes a drain or a quarantine. A drain that is to apply new settings goes on.
  void Enable();

  const CrashHistory& history() const { return history_; }
  // The crash was the fault of `culprit`, and no longer counts against the device.
  void Discount(uint64_t crash, const std::string& culprit);

  v1::WorkerState State() const;
  // All but the length of the queue, which the pool knows.
  v1::Worker Status() const;

 private:
  // The current process: a worker, or the device's reset command.
  struct Run {
    DeviceSettings started_with;
    bool is_reset = false;
    absl::Time started;
    std::unique_ptr<HostProcess> process;    // Null if it could not be started.
    std::unique_ptr<WorkerSession> session;  // For a worker that was started.
    std::optional<absl::Time> ready_since;
    absl::Time next_memory_check;
    bool over_memory = false;
    std::optional<std::string> fault;  // Why it is being stopped, if nobody asked for that.
  };
  enum class Quarantine { kNone, kBeforeReset, kAfterReset };

  void OnReport(const wire::Report& report) override;
  void OnBroken(const std::string& why) override { Fault(why); }
  void OnGone(ExitStatus status) override { EndRun(status); }

  void Apply(lifecycle::Event event);
  void Start(bool reset);
  void AdvanceWorker(Run& run, Deadlines& deadlines);
  void CheckMemory(Run& run, absl::Time now);
  void OnRecovered();
  void Fault(const std::string& why);
  void Kill();
  void RecordCrash(const std::string& cause, std::span<const Ticket> tickets, bool only_calls);
  void EndRun(const std::optional<ExitStatus>& status);
  uint64_t MemoryBudget() const;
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

  lifecycle::State state_ = lifecycle::State::kWaiting;
  absl::Time entered_;  // When state_ was entered.
  bool enabled_ = true;
  bool recovering_ = false;
  Quarantine quarantine_ = Quarantine::kNone;
  absl::Time start_at_ = absl::InfinitePast();
  std::unique_ptr<Run> run_;

  v1::WorkerState published_ = v1::WORKER_STATE_UNSPECIFIED;
  DeviceInfo info_;  // From the last worker that opened the device.
  std::string last_exit_;
  int starts_ = 0;
};

}  // namespace drover
