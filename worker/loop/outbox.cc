#include "worker/loop/outbox.h"

#include <sys/socket.h>
#include <unistd.h>

#include <iostream>
#include <string>

#include "proto/frames.h"
#include "text/utf8.h"

namespace drover {

void ExitWorker(int code, std::string_view why) {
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
      ExitWorker(0, "the daemon is gone");
    }
  }
}

}  // namespace drover
