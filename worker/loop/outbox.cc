#include "worker/loop/outbox.h"

#include <sys/socket.h>
#include <unistd.h>

#include <iostream>
#include <string>

#include "lib/text/utf8.h"
#include "proto/frames.h"

namespace drover {

namespace {

std::mutex exiting;
std::function<void()> before_exit;

}  // namespace

void BeforeWorkerExit(std::function<void()> clean_up) {
  const std::scoped_lock lock(exiting);
  before_exit = std::move(clean_up);
}

void ExitWorker(int code, std::string_view why) {
  exiting.lock();  // The first cause is the one to tell.
  if (before_exit) {
    shutdown(wire::kChannelFd, SHUT_RDWR);
    before_exit();
  }
  std::cerr << std::string(why) + "\n";
  _exit(code);
}

wire::Report LastReport(uint64_t id) {
  wire::Report report;
  report.set_id(id);
  report.set_last(true);
  return report;
}

wire::Report ErrorReport(uint64_t id, const absl::Status& status) {
  wire::Report report = LastReport(id);
  report.set_error(ToValidUtf8(status.message()));
  return report;
}

void Outbox::Send(std::span<const wire::Report> reports) {
  std::string bytes;
  for (const wire::Report& report : reports) AppendFrame(report, bytes);
  const std::scoped_lock lock(mutex_);
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t sent = send(fd_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno != EINTR) {
      ExitWorker(0, "the daemon closed the channel");
    }
  }
}

}  // namespace drover
