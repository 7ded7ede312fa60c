#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/supervisor/calls.h"
#include "daemon/supervisor/host.h"
#include "daemon/supervisor/placed_model.h"
#include "daemon/supervisor/watchdog.h"

namespace drover {

// What a worker says about its device when it has opened it.
struct DeviceInfo {
  // Two workers for which this is equal give bit-identical results for an exact model.
  std::string Arithmetic() const;

  std::string description;
  std::vector<std::string> instruction_sets;
  std::string kernels;
  uint64_t memory = 0;
};

// The protocol with one live worker process: the handshake, sending commands, checking each report,
// and noticing a hang. It decides nothing about restarts or models.
class WorkerSession {
 public:
  struct Received {
    enum Kind { kNothing, kOpened, kCallReport } kind = kNothing;
    // For kCallReport:
    Ticket ticket = 0;
    std::string model;
    wire::Command::BodyCase command = wire::Command::BODY_NOT_SET;
  };

  // Sends Setup. All references must outlive it.
  WorkerSession(HostProcess& process, CallLedger& calls, const DeviceSettings& device,
                const Supervision& rules, absl::Time now);

  // Opens a call, and sets the command's id. `model` is what its reports are checked against.
  void Send(Ticket ticket, wire::Command& command, DescriptionPtr model = nullptr);
  // For a load or an unload, which gets `load_timeout` and `extra_time` on top.
  void SendSlow(wire::Command& command, absl::Duration extra_time);
  void SendProbe(const std::string& model);
  void Cancel(uint64_t call);

  // A call is closed by its last report. An error, in words that follow "the worker", means that
  // nothing more from this process can be trusted.
  absl::StatusOr<Received> Receive(const wire::Report& report, absl::Time now);
  // How it is hung, in such words, if it is. `changing` is the model being loaded or unloaded.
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
