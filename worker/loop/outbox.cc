#include "worker/loop/outbox.h"

#include <sys/socket.h>
#include <unistd.h>

#include <iostream>
#include <string>

#include "absl/strings/cord.h"
#include "lib/process/fd_passing.h"
#include "lib/process/mutex.h"
#include "lib/text/utf8.h"
#include "proto/frames.h"

namespace drover {

namespace {

constexpr std::string_view kFaultPayload = "drover/fault";

Mutex exiting;
std::function<void()> before_exit ABSL_GUARDED_BY(exiting);

}  // namespace

void BeforeWorkerExit(std::function<void()> clean_up) {
  const MutexLock lock(exiting);
  before_exit = std::move(clean_up);
}

void ExitWorker(int code, std::string_view why) {
  exiting.lock();  // Never unlocked, so that only the first cause is reported.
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

absl::Status WithFault(absl::Status error, wire::Fault fault) {
  error.SetPayload(kFaultPayload, absl::Cord(wire::Fault_Name(fault)));
  return error;
}

wire::Report ErrorReport(uint64_t id, const absl::Status& status) {
  wire::Report report = LastReport(id);
  report.set_error(ToValidUtf8(status.message()));
  if (wire::Fault fault{}; wire::Fault_Parse(
          std::string(status.GetPayload(kFaultPayload).value_or(absl::Cord())), &fault))
    report.set_fault(fault);
  return report;
}

void Outbox::Send(std::span<const wire::Report> reports) {
  std::string bytes;
  for (const wire::Report& report : reports) AppendFrame(report, bytes);
  Write(bytes);
}

void Outbox::Send(const google::protobuf::MessageLite& report) {
  std::string bytes;
  AppendFrame(report, bytes);
  Write(bytes);
}

void Outbox::SendCheckpoints(const std::string& model, std::vector<CheckpointFile> checkpoints) {
  for (CheckpointFile& checkpoint : checkpoints) {
    wire::Report report;
    report.set_model(model);
    *report.mutable_checkpoint() = std::move(checkpoint.info);
    std::string bytes;
    AppendFrame(report, bytes);
    Write(bytes, checkpoint.file.get());
  }
}

void Outbox::Write(std::string_view frames, const Fd* file) {
  const MutexLock lock(mutex_);
  for (std::string_view rest = frames; !rest.empty();) {
    const ssize_t sent = SendWithFd(fd_, rest, file, MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
      file = nullptr;
    } else if (errno != EINTR) {
      ExitWorker(0, "the daemon closed the channel");
    }
  }
}

}  // namespace drover
