// The life of the process: starting, stopping, and what follows a crash.
#include "daemon/supervisor/supervisor.h"

#include "lib/text/display.h"

namespace drover {

Supervisor::Supervisor(DeviceSettings device, const std::vector<ModelSettings>& models,
                       const Supervision& rules, Host& host, Listener& listener)
    : device_(std::move(device)),
      rules_(rules),
      host_(host),
      listener_(listener),
      models_(rules, models),
      policy_(rules) {}

void Supervisor::Advance(Deadlines& deadlines) {
  using enum lifecycle::State;
  using enum lifecycle::Event;
  CheckFit();
  // A state that is entered here has deadlines of its own, so go on until nothing changes.
  for (bool changed = true; changed;) {
    const std::pair before(state_, starts_);
    switch (state_) {
      case kWaiting:
        if (deadlines.Due(start_at_)) {
          const bool reset =
              quarantine_ == Quarantine::kBeforeReset && !device_.reset_command.empty();
          Apply(reset ? kResetDue : kStartDue);
          if (state_ == kWaiting) continue;  // It could not be started.
        }
        break;
      case kResetting:
        if (deadlines.Due(entered_ + rules_.reset_timeout)) Apply(kStop);
        break;
      case kStarting:
      case kRunning:
      case kDraining:
        AdvanceWorker(*run_, deadlines);
        break;
      case kStopping:
        if (deadlines.Due(entered_ + device_.stop_grace + rules_.kill_timeout)) {
          Apply(kKillTimedOut);
          if (run_->fault) history_.Complete(std::nullopt, run_->process->StderrTail());
        }
        break;
      case kStuck:
      case kDisabled:
        break;
    }
    changed = before != std::pair(state_, starts_);
  }
  PublishState();
}

void Supervisor::Apply(lifecycle::Event event) {
  const lifecycle::Transition next = lifecycle::Next(state_, event, enabled_);
  if (next.state != state_) entered_ = host_.Now();
  state_ = next.state;
  switch (next.action) {
    case lifecycle::Action::kNone:
      break;
    case lifecycle::Action::kStartWorker:
    case lifecycle::Action::kStartReset:
      Start(next.action == lifecycle::Action::kStartReset);
      break;
    case lifecycle::Action::kKill:
      Kill();
      break;
  }
}

void Supervisor::Start(bool reset) {
  const absl::Time now = host_.Now();
  run_ = std::make_unique<Run>(
      Run{.is_reset = reset, .started = now, .watchdog = Watchdog(rules_, now)});
  if (reset) {
    quarantine_ = Quarantine::kAfterReset;
  } else {
    ++starts_;
  }
  auto process = reset ? host_.StartReset(device_, *this) : host_.StartWorker(device_, *this);
  if (!process.ok()) {
    Fault("could not be started: " + Printable(process.status().message()));
    EndRun(std::nullopt);
    return;
  }
  run_->process = *std::move(process);
  if (reset) return;
  wire::Command command;
  wire::Setup& setup = *command.mutable_setup();
  setup.set_engine(device_.engine);
  setup.set_backend(device_.backend);
  setup.set_threads(device_.threads);
  setup.set_kernels(device_.kernels);
  setup.set_heartbeat_ms(absl::ToInt64Milliseconds(HeartbeatInterval(rules_)));
  setup.set_step_budget_ms(absl::ToInt64Milliseconds(rules_.stall_timeout / 4));
  run_->process->Send(command);
}

void Supervisor::Fault(const std::string& why) {
  run_->fault = why;
  Apply(lifecycle::Event::kStop);
}

// The requests move on at once: a process that is slow to die must not hold them.
void Supervisor::Kill() {
  if (run_->process) run_->process->Kill();
  if (run_->is_reset) return;
  const size_t open = calls_.open().size();
  const std::vector<Ticket> tickets = calls_.Reset();
  if (!run_->fault && run_->over_memory)
    run_->fault = "went over its memory_limit of " + FormatBytes(device_.memory_limit);
  if (run_->fault) {
    recovering_ = true;
    v1::Crash& crash = history_.Begin(name(), run_->process ? run_->process->pid() : 0,
                                      *run_->fault, host_.WallTime());
    // A drain for memory that runs out of time is no request's fault.
    listener_.OnCallsLost(*this, tickets, run_->over_memory ? nullptr : &crash,
                          open == tickets.size());
    const PlacedModel* culprit =
        crash.pinned_on().empty() ? models_.OnCrash(host_.Now(), host_.Random()) : nullptr;
    if (culprit != nullptr) crash.set_pinned_on("model " + culprit->settings.name);
    if (culprit != nullptr && culprit->crashes > 1) {
      Emit(v1::EVENT_KIND_MODEL_FAILED, culprit->error, culprit->settings.name);
    }
    if (crash.pinned_on().empty()) CountCrash(!tickets.empty());
  } else {
    listener_.OnCallsLost(*this, tickets, nullptr, false);
  }
  models_.UnloadAll();
  PublishState();
}

void Supervisor::CountCrash(bool had_requests) {
  const RestartPolicy::Verdict verdict =
      policy_.OnCrash(history_.last_id(), host_.Now(), host_.Random(), had_requests);
  start_at_ = host_.Now() + verdict.delay;
  if (verdict.quarantine) quarantine_ = Quarantine::kBeforeReset;
}

void Supervisor::Discount(uint64_t crash, const std::string& culprit) {
  policy_.Discount(crash);
  history_.Pin(crash, culprit);
}

void Supervisor::OnBroken(const std::string& why) { Fault(why); }

void Supervisor::OnGone(ExitStatus status) { EndRun(status); }

void Supervisor::EndRun(const std::optional<ExitStatus>& status) {
  const std::vector<std::string> tail =
      run_->process ? run_->process->StderrTail() : std::vector<std::string>();
  const std::optional<std::string> fault = run_->fault;
  if (run_->is_reset) {
    Emit(v1::EVENT_KIND_DEVICE_RESET,
         "the reset command " + (!fault   ? "was stopped before it ended"
                                 : status ? "ended with " + status->ToString()
                                          : *fault));
  } else if (fault) {
    const v1::Crash& crash = history_.Complete(status, tail);
    last_exit_ = crash.cause();
    Emit(v1::EVENT_KIND_WORKER_CRASHED,
         crash.cause() + (crash.pinned_on().empty() ? "" : "; pinned on " + crash.pinned_on()));
  } else {
    last_exit_ = "the worker was stopped on request";
  }
  run_.reset();
  Apply(lifecycle::Event::kGone);
}

void Supervisor::Disable(bool now) {
  enabled_ = false;
  Apply(now ? lifecycle::Event::kStop : lifecycle::Event::kDrain);
}

void Supervisor::Restart(bool now) {
  Enable();
  Apply(now ? lifecycle::Event::kStop : lifecycle::Event::kDrain);
}

void Supervisor::Enable() {
  enabled_ = true;
  quarantine_ = Quarantine::kNone;
  start_at_ = absl::InfinitePast();
  policy_.Forget();
  models_.ForgetFailures();
  if (run_) run_->over_memory = false;
  Apply(lifecycle::Event::kEnable);
}

}  // namespace drover
