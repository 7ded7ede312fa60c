// What a Supervisor and its live worker say to each other.
#include "absl/strings/str_join.h"
#include "daemon/supervisor/supervisor.h"
#include "lib/text/display.h"

namespace drover {

uint64_t Supervisor::Call(Ticket ticket, wire::Command& command) {
  command.set_id(calls_.Open({ticket, command.model(), command.body_case()}));
  run_->process->Send(command);
  return command.id();
}

void Supervisor::Cancel(uint64_t call) {
  calls_.Close(call);
  wire::Command command;
  command.set_id(call);
  command.mutable_cancel();
  run_->process->Send(command);
}

void Supervisor::AdvanceWorker(Run& run, Deadlines& deadlines) {
  if (state_ == lifecycle::State::kRunning) {
    CheckMemory(run, deadlines);
    LoadAndProbe(run, deadlines);
    if (run.ready_since && deadlines.Due(*run.ready_since + rules_.healthy_after))
      policy_.OnStable();
  }
  const PlacedModel* loading = models_.Loading();
  const Watchdog::Work work = {
      .loading = state_ == lifecycle::State::kStarting || loading != nullptr,
      .first_step =
          loading != nullptr && loading->stage == PlacedModel::kProbing && calls_.Running() == 0,
      .generating = calls_.Running() + calls_.Count(wire::Command::kProbe) > 0,
      .tokenizing =
          calls_.Count(wire::Command::kTokenize) + calls_.Count(wire::Command::kDetokenize) > 0};
  if (const std::optional<std::string> hang = run.watchdog.Check(work, deadlines)) {
    Fault(*hang);
  } else if (state_ == lifecycle::State::kDraining &&
             (!calls_.HasTickets() || deadlines.Due(entered_ + rules_.drain_timeout))) {
    Apply(lifecycle::Event::kStop);
  }
}

void Supervisor::CheckMemory(Run& run, Deadlines& deadlines) {
  // The owner advances at least once in each heartbeat interval.
  if (device_.memory_limit == 0 || deadlines.now() < run.next_memory_check) return;
  run.next_memory_check = deadlines.now() + HeartbeatInterval(rules_) / 2;
  const uint64_t used = run.process->MemoryBytes();
  if (used <= device_.memory_limit) return;
  run.over_memory = true;
  Apply(lifecycle::Event::kDrain);
  Emit(v1::EVENT_KIND_MEMORY_LIMIT,
       absl::StrCat("the worker uses ", FormatBytes(used), ", over its memory_limit of ",
                    FormatBytes(device_.memory_limit), ", and will be replaced"));
}

void Supervisor::LoadAndProbe(Run& run, Deadlines& deadlines) {
  MoveModels(run, deadlines);
  for (PlacedModel& model : models_.all()) {
    if (model.stage == PlacedModel::kReady && !model.leaving &&
        deadlines.Due(model.last_used + rules_.probe_interval)) {
      model.last_used = deadlines.now();
      SendProbe(model.settings.name);
    }
  }
}

void Supervisor::SendProbe(const std::string& model) {
  wire::Command command;
  command.set_model(model);
  command.mutable_probe();
  Call(0, command);
}

void Supervisor::SendBarrier(const wire::Command& next) {
  if (wire::TakesSlot(next.body_case())) return SendProbe(next.model());
  wire::Command command;
  command.set_model(next.model());
  command.mutable_tokenize();
  Call(0, command);
}

void Supervisor::OnReport(const wire::Report& report) {
  Run& run = *run_;
  run.watchdog.OnReport(report, host_.Now());
  if (report.id() == 0 || !run.greeted) return OnProcessReport(run, report);
  const absl::StatusOr<const CallLedger::Call*> checked = calls_.Check(report);
  if (!checked.ok()) return Fault(std::string(checked.status().message()));
  if (*checked == nullptr) {
    ++late_frames_;
    return;
  }
  const Ticket ticket = (*checked)->ticket;
  PlacedModel& model = models_.Get((*checked)->model);
  if (report.has_progress()) model.last_used = host_.Now();
  if (report.last()) calls_.Close(report.id());
  if (ticket == 0) return OnOwnReport(run, model, report);
  listener_.OnCallReport(ticket, report);
}

void Supervisor::OnProcessReport(Run& run, const wire::Report& report) {
  if (!run.greeted) {
    if (!report.has_hello()) return Fault("did not start with a hello");
    if (report.hello().version() != wire::kVersion) {
      return Fault(absl::StrCat("speaks version ", report.hello().version(),
                                " of the protocol, not ", wire::kVersion,
                                "; install droverd and drover-worker together"));
    }
    run.greeted = true;
  } else if (report.has_opened() && state_ == lifecycle::State::kStarting) {
    description_ = Printable(report.opened(), 200);
    device_memory_ = report.device_memory();
    instruction_sets_.assign(report.instruction_sets().begin(), report.instruction_sets().end());
    kernels_ = Printable(report.kernels(), 40);
    for (PlacedModel& model : models_.all()) {
      if (model.exact_on != Arithmetic()) model.exact_on.clear();
    }
    // With no model to run, opening is all that it can show.
    if (std::ranges::none_of(models_.all(), &PlacedModel::wanted)) {
      quarantine_ = Quarantine::kNone;
      recovering_ = false;
    }
    Apply(lifecycle::Event::kOpened);
  } else if (!report.has_heartbeat()) {
    Fault("sent a frame that belongs to no request");
  }
}

// Some operations are left to ggml, so its build counts too.
std::string Supervisor::Arithmetic() const {
  return absl::StrCat(kernels_, " ", absl::StrJoin(instruction_sets_, " "));
}

void Supervisor::OnOwnReport(Run& run, PlacedModel& model, const wire::Report& report) {
  if (report.has_error()) {
    const std::string error = Printable(report.error());
    models_.OnLoadFailed(model, error, host_.Now(), host_.Random());
    Emit(v1::EVENT_KIND_MODEL_FAILED, error, model.settings.name);
  } else if (model.stage == PlacedModel::kUnloading) {
    model.stage = PlacedModel::kAbsent;
    model.leaving = false;
    model.wanted_since = host_.Now();
    Emit(v1::EVENT_KIND_MODEL_UNLOADED, "unloaded", model.settings.name);
  } else if (report.has_loaded()) {
    model.stage = PlacedModel::kProbing;
    model.description = std::make_shared<wire::ModelDescription>(report.loaded());
    SendProbe(model.settings.name);
  } else if (report.has_probed() && model.stage == PlacedModel::kProbing) {
    model.exact_on = report.exact() ? Arithmetic() : "";
    models_.OnReady(model, host_.Now());
    recovering_ = false;
    run.ready_since = run.ready_since.value_or(host_.Now());
    quarantine_ = Quarantine::kNone;
    Emit(v1::EVENT_KIND_MODEL_READY,
         absl::StrCat("ready, with ", model.settings.slots, " slots of ",
                      model.description->context(), " tokens"),
         model.settings.name);
  }
}

}  // namespace drover
