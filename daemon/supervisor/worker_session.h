#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/supervisor/calls.h"
#include "daemon/supervisor/host.h"
#include "daemon/supervisor/placed_model.h"
#include "daemon/supervisor/watchdog.h"

namespace drover {

// What a worker reports about its device after opening it.
struct DeviceInfo {
  // Identifies the kernels and instruction sets in use. Two workers with the same value give
  // bit-identical results for an exact model.
  std::string Arithmetic() const;
  void Describe(v1::Worker& worker) const;

  std::string description;
  std::vector<std::string> instruction_sets;
  std::string kernels;
  uint64_t memory = 0;
  bool uses_ram = false;
};

// Speaks the protocol with one live worker process: does the handshake, sends commands, validates
// each report and detects hangs. It makes no decisions about restarts or models. Owned by the
// Supervisor, and used on the host's thread only.
class WorkerSession {
 public:
  struct Received {
    enum Kind { kNothing, kOpened, kCallReport, kCheckpoint } kind = kNothing;
    // For kCallReport:
    Ticket ticket = 0;
    std::string model;
    wire::Command::BodyCase command = wire::Command::BODY_NOT_SET;
    SharedFd file;  // For kCheckpoint.
  };

  // Sends the Setup command. All references must outlive this object.
  WorkerSession(HostProcess& process, CallLedger& calls, const DeviceSettings& device,
                const Supervision& rules, absl::Time now);

  // Opens a call, sets the command's id and sends it. Reports are validated against `model`.
  void Send(Ticket ticket, wire::Command& command, DescriptionPtr model = nullptr,
            SharedFd file = nullptr);
  // Sends a load or an unload, whose deadline is `load_timeout` plus `extra_time`.
  void SendLoadOrUnload(wire::Command& command, absl::Duration extra_time);
  // A new model has made progress in its probe or its trial, so it gets another `load_timeout`.
  void ExtendLoadDeadline() { watchdog_.OnLoadProgress(); }
  void SendProbe(const std::string& model);
  void Cancel(uint64_t call);

  // Validates a report, and closes its call if it is the last. An error is a protocol violation,
  // after which the process cannot be trusted. Its message completes the sentence "the worker ...".
  absl::StatusOr<Received> Receive(const wire::Report& report, absl::Time now);
  // Describes the hang, if the worker is hung, in words that complete "the worker ...". `changing`
  // is the model being loaded or unloaded, or null.
  std::optional<std::string> FindHang(const PlacedModel* changing, Deadlines& deadlines);

  const CallLedger& calls() const { return calls_; }
  const DeviceInfo& info() const { return info_; }  // Empty before kOpened.

 private:
  absl::StatusOr<Received> ReceiveOutsideCalls(const wire::Report& report);

  HostProcess& process_;
  CallLedger& calls_;
  Watchdog watchdog_;
  enum class Stage { kAwaitingHello, kOpeningDevice, kOpen } stage_ = Stage::kAwaitingHello;
  DeviceInfo info_;
};

}  // namespace drover
