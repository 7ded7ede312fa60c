#pragma once

#include <string>
#include <vector>
#include "daemon/pool/status.h"
#include "lib/process/fd.h"

namespace drover {

// Reports the daemon's status to systemd, as sd_notify(3) describes. Does nothing without
// NOTIFY_SOCKET. Used on the event loop's thread, so that systemd's watchdog detects a hung loop.
class SystemdNotifier {
 public:
  SystemdNotifier();

  bool present() const { return socket_.valid(); }

  // Updates the status line. Sends READY=1 once every pinned model is either serving or failing: a
  // daemon whose device is missing must also finish starting, and report the problem.
  void OnChange(const std::vector<ModelStatus>& models, const v1::ListWorkersResponse& workers);
  // Pings the watchdog, and extends systemd's timeout while the daemon starts or stops. Returns the
  // time of the next call.
  absl::Time Tick(absl::Time now);
  void Reloading();
  void Reloaded();
  void Stopping();

 private:
  void Send(const std::string& message) const;

  Fd socket_;
  std::string path_;
  absl::Duration interval_ = absl::Seconds(5);
  bool watchdog_ = false;
  bool ready_ = false;
  bool stopping_ = false;
  absl::Time next_tick_ = absl::InfinitePast();
  std::string status_;
};

}  // namespace drover
