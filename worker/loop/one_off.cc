#include "worker/loop/one_off.h"

#include "lib/errors/failure.h"
#include "worker/loop/inbox.h"
#include "worker/loop/outbox.h"

namespace drover {

void ServeOneOff(int fd, const OneOffHandler& handler) {
  wire::OneOffCommand command;
  Inbox(fd).Read(command);
  Outbox outbox(fd);
  const absl::StatusOr<wire::OneOffReport> result =
      handler(command, [&](uint64_t done, uint64_t total) {
        wire::OneOffReport report;
        report.mutable_progress()->set_done_bytes(done);
        report.mutable_progress()->set_total_bytes(total);
        outbox.Send(report);
      });
  if (result.ok()) return outbox.Send(*result);
  wire::OneOffReport report;
  report.mutable_error()->set_message(result.status().message());
  report.mutable_error()->set_disk(Is(result.status(), Reason::kStoreFailed));
  outbox.Send(report);
}

}  // namespace drover
