#include "daemon/supervisor/supervisor.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daemon/supervisor/memory_shares.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

Supervisor::Supervisor(DeviceSettings device, const Supervision& rules, Host& host,
                       Listener& listener)
    : device_(std::move(device)),
      rules_(rules),
      host_(host),
      listener_(listener),
      models_(rules),
      loader_(models_, rules, host, std::bind_front(&Supervisor::Emit, this)),
      policy_(rules) {}

void Supervisor::Advance(Deadlines& deadlines) {
  using enum lifecycle::State;
  using enum lifecycle::Event;
  loader_.CheckFit(MemoryBudget(), device_.memory_limit);
  // A newly entered state has deadlines of its own, so loop until the state stops changing.
  for (bool changed = true; changed;) {
    const std::pair before(state_, starts_);
    switch (state_) {
      case kWaiting:
        if (deadlines.Due(start_at_)) {
          const bool reset =
              quarantine_ == Quarantine::kBeforeReset && !device_.reset_command.empty();
          Apply(reset ? kResetDue : kStartDue);
          if (state_ == kWaiting) continue;  // The process could not be started.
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
        if (deadlines.Due(entered_ + run_->stop_grace + rules_.kill_timeout)) {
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
  run_ = std::make_unique<Run>(Run{device_, reset, host_.Now(), device_.stop_grace});
  if (reset) {
    quarantine_ = Quarantine::kAfterReset;
  } else {
    ++starts_;
  }
  auto process = reset ? host_.StartReset(device_, *this) : host_.StartWorker(device_, *this);
  if (!process.ok()) {
    Fault(CrashKind::kStart, "could not be started: " + Printable(process.status().message()));
    return EndRun(std::nullopt);
  }
  run_->process = *std::move(process);
  run_->process->SetLogAll(device_.trace);
  if (!reset)
    run_->session =
        std::make_unique<WorkerSession>(*run_->process, calls_, device_, rules_, host_.Now());
}

void Supervisor::AdvanceWorker(Run& run, Deadlines& deadlines) {
  if (state_ == lifecycle::State::kRunning) CheckMemory(run, deadlines.now());
  if (state_ == lifecycle::State::kRunning) {
    // With no model to load, opening the device is the only evidence that the worker has recovered.
    if (std::ranges::none_of(models_.all(), &PlacedModel::wanted)) OnRecovered();
    loader_.Advance(*run.session, {MemoryBudget(), model_turn_, run.stop_grace}, deadlines);
    if (run.ready_since && deadlines.Due(*run.ready_since + rules_.healthy_after))
      policy_.OnStable();
  }
  if (const std::optional<std::string> hang =
          run.session->FindHang(models_.InTransition(), deadlines)) {
    Fault(CrashKind::kHang, *hang);
  } else if (state_ == lifecycle::State::kDraining &&
             (!calls_.HasTickets() || deadlines.Due(entered_ + rules_.drain_timeout))) {
    Apply(lifecycle::Event::kStop);
  }
}

// Needs no deadline of its own: the owner calls Advance() at least once per heartbeat interval.
void Supervisor::CheckMemory(Run& run, absl::Time now) {
  if (device_.memory_limit == 0 || now < run.next_memory_check) return;
  run.next_memory_check = now + HeartbeatInterval(rules_) / 2;
  const uint64_t used = run.process->MemoryBytes();
  if (!loader_.MustReplaceWorker(/*over_limit=*/used > device_.memory_limit, now)) return;
  run.over_memory = true;
  Apply(lifecycle::Event::kDrain);
  Emit(v1::EVENT_KIND_MEMORY_LIMIT,
       absl::StrCat("the worker uses ", FormatBytes(used), ", over its memory_limit of ",
                    FormatBytes(device_.memory_limit), ", and will be replaced"));
}

void Supervisor::OnReport(const wire::Report& report) {
  Run& run = *run_;
  const absl::StatusOr<WorkerSession::Received> received =
      run.session->Receive(report, host_.Now());
  if (!received.ok()) return Fault(CrashKind::kProtocol, received.status().message());
  switch (received->kind) {
    case WorkerSession::Received::kNothing:
      break;
    case WorkerSession::Received::kOpened:
      info_ = run.session->info();
      for (PlacedModel& model : models_.all()) model.OnWorkerOpened(info_.Arithmetic());
      Apply(lifecycle::Event::kOpened);
      break;
    case WorkerSession::Received::kCheckpoint:
      return listener_.OnCheckpoint(*this, report.model(), report.checkpoint(), received->file);
    case WorkerSession::Received::kCallReport:
      if (report.has_progress()) models_.Get(received->model).OnRun(host_.Now());
      if (received->ticket != 0) return listener_.OnCallReport(received->ticket, report);
      const absl::StatusOr<bool> ready = loader_.OnReport(*run.session, *received, report);
      if (!ready.ok()) return Fault(CrashKind::kTrial, ready.status().message());
      if (*ready) {
        std::erase_if(unproven_,
                      [&](const auto& crash) { return crash.second == received->model; });
        run.ready_since = run.ready_since.value_or(host_.Now());
        OnRecovered();
      }
      break;
  }
}

void Supervisor::OnBroken(const std::string& why) {
  Fault(why.empty() ? CrashKind::kExit : CrashKind::kProtocol, why);
}

void Supervisor::OnRecovered() {
  crashes_since_ready_ = 0;
  quarantine_ = Quarantine::kNone;
}

void Supervisor::Send(Ticket ticket, wire::Command& command, SharedFd checkpoint) {
  run_->session->Send(ticket, command, model(command.model()).description(), std::move(checkpoint));
}

void Supervisor::SendBarrier(const wire::Command& next) {
  if (wire::TakesSlot(next.body_case())) return run_->session->SendProbe(next.model());
  wire::Command command;
  command.set_model(next.model());
  command.mutable_tokenize();
  run_->session->Send(0, command);
}

void Supervisor::Fault(CrashKind kind, std::string_view why) {
  run_->fault = {kind, std::string(why)};
  Apply(lifecycle::Event::kStop);
}

// Hands the requests back to the pool at once, so that they do not wait for a slow process to exit.
void Supervisor::Kill() {
  if (run_->process) run_->process->Kill(run_->stop_grace);
  if (run_->is_reset) return;
  const size_t open = calls_.open().size();
  std::set<std::string> in_use;
  for (const auto& [id, call] : calls_.open()) {
    if (call.ticket != 0) in_use.insert(call.model);
  }
  const std::vector<Ticket> tickets = calls_.Reset();
  if (!run_->fault && run_->over_memory)
    run_->fault = {CrashKind::kMemoryLimit,
                   "went over its memory_limit of " + FormatBytes(device_.memory_limit)};
  if (const std::optional<CrashCause>& fault = run_->fault) {
    RecordCrash(*fault, tickets, /*only_calls=*/open == tickets.size());
    // A device must prove itself before a request is convicted, and before a quarantine ends.
    const bool accuses = run_->blamed_request;
    for (const std::string& model : in_use) {
      if (accuses || quarantine_ != Quarantine::kNone) models_.Get(model).RequireTrial();
      if (accuses) unproven_[history_.last_id()] = model;
    }
  } else {
    listener_.OnCallsLost(*this, tickets, nullptr, false);
  }
  for (PlacedModel& model : models_.all()) model.OnWorkerGone();
  PublishState();
}

// Blames a request, or else a model that was loading, or else the device.
void Supervisor::RecordCrash(const CrashCause& cause, std::span<const Ticket> tickets,
                             bool only_calls) {
  ++crashes_since_ready_;
  v1::Crash& crash =
      history_.Begin(name(), run_->process ? run_->process->pid() : 0, cause, host_.WallTime());
  // If a drain for `memory_limit` times out, the requests that were still running are not to blame.
  listener_.OnCallsLost(*this, tickets, run_->over_memory ? nullptr : &crash, only_calls);
  run_->blamed_request = !crash.pinned_on().empty();
  if (run_->blamed_request) return;
  const PlacedModel* loading = models_.InTransition();
  run_->failed_trial = loading != nullptr && loading->needs_trial() &&
                       loading->state() == PlacedModel::State::kProbing && tickets.empty();
  if (const PlacedModel* model = models_.OnCrash(host_.Now(), host_.Random())) {
    run_->blamed_model = true;
    crash.set_pinned_on("model " + model->name());
    if (model->failures().crashes > 1)
      Emit(v1::EVENT_KIND_MODEL_FAILED, model->failures().error, model->name());
    return;
  }
  CountAgainstDevice(!tickets.empty());
}

void Supervisor::CountAgainstDevice(bool had_requests) {
  Schedule(policy_.OnCrash(history_.last_id(), host_.Now(), host_.Random(), had_requests));
}

void Supervisor::Schedule(const RestartPolicy::Verdict& verdict) {
  start_at_ = host_.Now() + verdict.delay;
  if (verdict.quarantine) quarantine_ = Quarantine::kBeforeReset;
}

// Corrects the blame for the latest crash, now that the worker's exit status is known.
void Supervisor::ReviewCrash(const std::optional<ExitStatus>& status) {
  std::vector<uint64_t> excused;
  // A worker that is slow to shut down its vendor's programs gets the daemon's own SIGKILL.
  const bool overstayed =
      run_->stop_grace > absl::ZeroDuration() && host_.Now() >= entered_ + run_->stop_grace;
  if (run_->fault && run_->fault->EndedItself() && !overstayed && status &&
      status->KilledFromOutside()) {
    if (run_->blamed_request) CountAgainstDevice(/*had_requests=*/true);
    excused.push_back(history_.last_id());
  } else if (run_->failed_trial) {
    if (!run_->blamed_model && rules_.quarantine_crashes > 0) Schedule(policy_.Quarantine());
    for (const auto& [crash, model] : unproven_) excused.push_back(crash);
  }
  for (const uint64_t crash : excused) {
    if (unproven_.erase(crash) > 0) history_.Attribute(crash, "");
    listener_.OnCrashExcused(*this, crash);
  }
}

void Supervisor::ReassignBlame(uint64_t crash, const std::string& culprit) {
  policy_.ReassignBlame(crash);
  history_.Attribute(crash, culprit);
}

void Supervisor::EndRun(const std::optional<ExitStatus>& status) {
  const std::vector<std::string> tail =
      run_->process ? run_->process->StderrTail() : std::vector<std::string>();
  const std::optional<CrashCause> fault = run_->fault;
  if (run_->is_reset) {
    Emit(v1::EVENT_KIND_DEVICE_RESET,
         "the reset command " + (!fault   ? "was stopped before it ended"
                                 : status ? "ended with " + status->ToString()
                                          : fault->text));
  } else if (fault) {
    ReviewCrash(status);
    const v1::Crash& crash = history_.Complete(status, tail);
    last_exit_ = crash.cause();
    Emit(v1::EVENT_KIND_WORKER_CRASHED,
         absl::StrCat(crash.cause(),
                      run_->failed_trial ? "; it was running only a built-in request" : "",
                      crash.pinned_on().empty() ? "" : "; blamed on ", crash.pinned_on()));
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
  for (PlacedModel& model : models_.all()) model.SetFailures({});
  if (run_) run_->over_memory = false;
  if (!run_ || SameWorkerSettings(run_->started_with, device_)) Apply(lifecycle::Event::kEnable);
}

void Supervisor::Reconfigure(const DeviceSettings& device, absl::Duration model_turn) {
  const bool alike = SameWorkerSettings(std::exchange(device_, device), device);
  model_turn_ = model_turn;
  policy_.SetRules(rules_);
  if (run_ && run_->process && run_->started_with.engine == device.engine &&
      state_ != lifecycle::State::kStopping) {
    run_->stop_grace = std::max(run_->stop_grace, device.stop_grace);
    run_->process->SetLogAll(device.trace);
  }
  if (!alike && enabled_) Restart(/*now=*/false);
}

void Supervisor::Assign(const std::vector<ModelAssignment>& models) {
  models_.Assign(models, IsCpu(device_));
}

uint64_t Supervisor::MemoryBudget() const { return BudgetOf(device_, info_.memory, ram_share_); }

bool Supervisor::Serves(const std::string& model) const {
  return state_ == lifecycle::State::kRunning &&
         models_.Get(model).state() == PlacedModel::State::kReady;
}

absl::Status Supervisor::Availability(const std::string& model) const {
  const auto hint = [&](absl::Time time) { return std::max(time - host_.Now(), absl::Seconds(1)); };
  if (!enabled_) return Failure(Reason::kNoWorker, "device ", name(), " is drained");
  if (state_ == lifecycle::State::kStuck) {
    return WithRetryAfter(Failure(Reason::kNoWorker, "the worker of device ", name(), " is stuck"),
                          rules_.kill_timeout);
  }
  const PlacedModel& placed = models_.Get(model);
  if (!placed.too_large().empty()) return Failure(Reason::kModelTooLarge, placed.too_large());
  if (const PlacedModel::Failures& failures = placed.failures(); !failures.error.empty())
    return WithRetryAfter(Failure(Reason::kModelUnavailable, failures.error),
                          hint(failures.retry_at));
  if (quarantine_ != Quarantine::kNone) {
    return WithRetryAfter(
        Failure(Reason::kNoWorker, "device ", name(), " is quarantined after repeated crashes"),
        hint(start_at_));
  }
  return absl::OkStatus();
}

v1::WorkerState Supervisor::State() const {
  switch (state_) {
    case lifecycle::State::kWaiting:
      return quarantine_ == Quarantine::kNone ? v1::WORKER_STATE_BACKOFF
                                              : v1::WORKER_STATE_QUARANTINED;
    case lifecycle::State::kResetting:
      return v1::WORKER_STATE_QUARANTINED;
    case lifecycle::State::kStarting:
      return v1::WORKER_STATE_STARTING;
    case lifecycle::State::kRunning:
      return models_.RunningState();
    case lifecycle::State::kDraining:
      return v1::WORKER_STATE_DRAINING;
    case lifecycle::State::kStopping:
      return v1::WORKER_STATE_STOPPING;
    case lifecycle::State::kStuck:
      return v1::WORKER_STATE_STUCK;
    case lifecycle::State::kDisabled:
      break;
  }
  return v1::WORKER_STATE_DISABLED;
}

v1::Worker Supervisor::Status() const {
  v1::Worker worker;
  worker.set_device(name());
  worker.set_state(State());
  worker.set_restarts(std::max(0, starts_ - 1));
  worker.set_last_exit(last_exit_);
  worker.set_memory_budget(MemoryBudget());
  if (run_ && run_->session) {
    worker.set_pid(run_->process->pid());
    worker.set_memory_bytes(run_->process->MemoryBytes());
    SetProtoDuration(host_.Now() - run_->started, *worker.mutable_uptime());
  }
  if (state_ == lifecycle::State::kWaiting)
    SetProtoDuration(start_at_ - host_.Now(), *worker.mutable_next_start());
  info_.Describe(worker);
  calls_.Describe(worker);
  history_.Describe(worker);
  models_.Describe(worker);
  return worker;
}

void Supervisor::Emit(v1::EventKind kind, const std::string& message, const std::string& model) {
  v1::Event event;
  event.set_kind(kind);
  event.set_model(model);
  event.set_message(message);
  listener_.OnEvent(*this, std::move(event));
}

void Supervisor::PublishState() {
  if (published_ == State()) return;
  published_ = State();
  std::string message =
      absl::AsciiStrToLower(absl::StripPrefix(v1::WorkerState_Name(published_), "WORKER_STATE_"));
  if (run_ && run_->process) absl::StrAppend(&message, ", pid ", run_->process->pid());
  if (state_ == lifecycle::State::kWaiting)
    absl::StrAppend(&message, ", next start in ", HumanDuration(start_at_ - host_.Now()));
  Emit(v1::EVENT_KIND_WORKER_STATE, message);
}

}  // namespace drover
