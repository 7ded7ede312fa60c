#include "daemon/app/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <chrono>
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "lib/text/display.h"

namespace drover {
namespace {

int64_t NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  int64_t number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? number : 0;
}

std::string StatusLine(const std::vector<ModelStatus>& models,
                       const v1::ListWorkersResponse& workers, bool ready) {
  const std::string states =
      absl::StrJoin(workers.workers(), ", ", [](std::string* out, const v1::Worker& worker) {
        absl::StrAppend(out, worker.device(), " ",
                        absl::AsciiStrToLower(absl::StripPrefix(
                            v1::WorkerState_Name(worker.state()), "WORKER_STATE_")));
      });
  return Printable(absl::StrCat(workers.healthy() ? "Healthy"
                                : ready           ? "Degraded"
                                                  : "Starting",
                                ": ", std::ranges::count_if(models, &ModelStatus::InService),
                                " of ", models.size(), " models in service; ", states));
}

}  // namespace

SystemdNotifier::SystemdNotifier() {
  const char* path = std::getenv("NOTIFY_SOCKET");
  if (path == nullptr || (*path != '/' && *path != '@')) return;
  path_ = path;
  if (path_[0] == '@') path_[0] = 0;
  socket_ = Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int64_t pid = NumberIn("WATCHDOG_PID");
  watchdog_ = NumberIn("WATCHDOG_USEC") > 0 && (pid == 0 || pid == getpid());
  if (watchdog_) interval_ = std::min(interval_, absl::Microseconds(NumberIn("WATCHDOG_USEC")) / 4);
}

void SystemdNotifier::Send(const std::string& message) const {
  if (!present()) return;
  sockaddr_un to{.sun_family = AF_UNIX};
  const size_t size = path_.copy(to.sun_path, sizeof to.sun_path);
  sendto(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&to), offsetof(sockaddr_un, sun_path) + size);
}

void SystemdNotifier::OnChange(const std::vector<ModelStatus>& models,
                               const v1::ListWorkersResponse& workers) {
  if (stopping_) return;
  const bool settled = std::ranges::none_of(models, [](const ModelStatus& model) {
    return model.pinned && model.state == v1::MODEL_STATE_LOADING && !model.failing;
  });
  const std::string status = StatusLine(models, workers, ready_ || settled);
  if (std::exchange(status_, status) != status) Send("STATUS=" + status);
  if (settled && !std::exchange(ready_, true)) Send("READY=1");
}

absl::Time SystemdNotifier::Tick(absl::Time now) {
  if (!present()) return absl::InfiniteFuture();
  if (now < next_tick_) return next_tick_;
  if (watchdog_) Send("WATCHDOG=1");
  // Extending without limit is safe: downloads, loads and the drain each have their own deadline.
  if (!ready_ || stopping_) Send("EXTEND_TIMEOUT_USEC=30000000");
  return next_tick_ = now + interval_;
}

void SystemdNotifier::Reloading() {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::steady_clock::now().time_since_epoch());
  if (ready_) Send(absl::StrCat("RELOADING=1\nMONOTONIC_USEC=", now.count()));
}

void SystemdNotifier::Reloaded() {
  if (ready_ && !stopping_) Send("READY=1");
}

void SystemdNotifier::Stopping() {
  stopping_ = true;
  Send("STOPPING=1\nSTATUS=Letting running requests finish");
}

}  // namespace drover
