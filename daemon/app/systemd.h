#pragma once

#include <string>
#include <vector>
#include "daemon/pool/status.h"
#include "lib/process/fd.h"

namespace drover {

// Tells systemd how the daemon is doing, as sd_notify(3) describes. Without NOTIFY_SOCKET it does
// nothing. Used on the event loop's thread, which is what the watchdog must vouch for.
class SystemdNotifier {
 public:
  SystemdNotifier();

  bool present() const { return socket_.valid(); }

  // It is ready once no pinned model is still on its way, be that because it serves or because it
  // cannot: a daemon without a device must come up too, and say so.
  void OnChange(const std::vector<ModelStatus>& models, const v1::ListWorkersResponse& workers);
  // Feeds the watchdog, and asks for time while the daemon starts or stops. Returns when to call
  // next.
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
