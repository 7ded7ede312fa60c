#include "daemon/supervisor/worker_session.h"

#include "absl/strings/str_join.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "proto/checkpoints.h"

namespace drover {

// Drover's kernels leave some operations to ggml, so the instruction sets of the ggml build matter
// too.
std::string DeviceInfo::Arithmetic() const {
  return absl::StrCat(kernels, " ", absl::StrJoin(instruction_sets, " "));
}

void DeviceInfo::Describe(v1::Worker& worker) const {
  worker.set_description(description);
  worker.mutable_instruction_sets()->Assign(instruction_sets.begin(), instruction_sets.end());
  worker.set_kernels(kernels);
}

WorkerSession::WorkerSession(HostProcess& process, CallLedger& calls, const DeviceSettings& device,
                             const Supervision& rules, absl::Time now)
    : process_(process), calls_(calls), watchdog_(rules, now) {
  wire::Command command;
  wire::Setup& setup = *command.mutable_setup();
  setup.set_engine(device.engine);
  setup.set_backend(device.backend);
  setup.set_threads(device.threads);
  setup.set_kernels(device.kernels);
  setup.set_heartbeat_ms(absl::ToInt64Milliseconds(HeartbeatInterval(rules)));
  setup.set_step_budget_ms(absl::ToInt64Milliseconds(rules.stall_timeout / 4));
  process_.Send(command, nullptr);
}

void WorkerSession::Send(Ticket ticket, wire::Command& command, DescriptionPtr model,
                         SharedFd file) {
  command.set_id(calls_.Open({ticket, command.model(), command.body_case(),
                              ReportChecker(command, std::move(model)), TokenMeter(command)}));
  process_.Send(command, std::move(file));
}

void WorkerSession::SendLoadOrUnload(wire::Command& command, absl::Duration extra_time) {
  watchdog_.OnLoadStarted(extra_time);
  Send(0, command);
}

void WorkerSession::SendProbe(const std::string& model) {
  wire::Command command;
  command.set_model(model);
  command.mutable_probe();
  Send(0, command);
}

void WorkerSession::Cancel(uint64_t call) {
  calls_.Close(call);
  wire::Command command;
  command.set_id(call);
  command.mutable_cancel();
  process_.Send(command, nullptr);
}

absl::StatusOr<WorkerSession::Received> WorkerSession::Receive(const wire::Report& report,
                                                               absl::Time now) {
  watchdog_.OnReport(report, now);
  if (report.id() == 0 || stage_ == Stage::kAwaitingHello) return ReceiveOutsideCalls(report);
  ASSIGN_OR_RETURN(const CallLedger::Call* const call, calls_.Check(report));
  if (call == nullptr) return Received();
  Received received{Received::kCallReport, call->ticket, call->model, call->kind};
  if (report.last()) calls_.Close(report.id());
  return received;
}

absl::StatusOr<WorkerSession::Received> WorkerSession::ReceiveOutsideCalls(
    const wire::Report& report) {
  if (stage_ == Stage::kAwaitingHello) {
    if (!report.has_hello()) return absl::DataLossError("did not start with a hello");
    if (report.hello().version() != wire::kVersion) {
      return absl::DataLossError(absl::StrCat("speaks version ", report.hello().version(),
                                              " of the protocol, not ", wire::kVersion,
                                              "; install droverd and drover-worker together"));
    }
    stage_ = Stage::kOpeningDevice;
    return Received();
  }
  if (report.has_heartbeat()) return Received();
  if (report.has_checkpoint()) {
    if (!IsWellFormed(report.checkpoint()))
      return absl::DataLossError("sent a checkpoint whose sizes do not add up");
    // A file may also be missing because the daemon has too many open, so that is no fault.
    SharedFd file = process_.TakeSealedFile(report.checkpoint().bytes());
    return file ? Received{.kind = Received::kCheckpoint, .file = std::move(file)} : Received();
  }
  if (!report.has_opened() || stage_ != Stage::kOpeningDevice)
    return absl::DataLossError("sent a frame that belongs to no request");
  stage_ = Stage::kOpen;
  info_ = {Printable(report.opened(), 200),
           {report.instruction_sets().begin(), report.instruction_sets().end()},
           Printable(report.kernels(), 40),
           report.device_memory(),
           report.uses_ram()};
  return Received{Received::kOpened};
}

std::optional<std::string> WorkerSession::FindHang(const PlacedModel* changing,
                                                   Deadlines& deadlines) {
  const bool first_probe =
      changing != nullptr && (changing->state() == PlacedModel::State::kProbing ||
                              changing->state() == PlacedModel::State::kStaleProbing);
  const Watchdog::Work work = {
      .loading = stage_ != Stage::kOpen || changing != nullptr,
      .first_step = first_probe && calls_.Running() == 0,
      .generating = calls_.Running() + calls_.Count(wire::Command::kProbe) > 0,
      .tokenizing =
          calls_.Count(wire::Command::kTokenize) + calls_.Count(wire::Command::kDetokenize) > 0};
  return watchdog_.Check(work, deadlines);
}

}  // namespace drover
