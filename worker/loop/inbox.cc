#include "worker/loop/inbox.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "lib/process/fd_passing.h"
#include "worker/loop/outbox.h"

namespace drover {

Inbox::Inbox(int fd) : fd_(fd) {
  // A program that the engine starts must not be able to write frames.
  if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0)
    ExitWorker(2, absl::StrCat("descriptor ", fd, " is not open; a worker is started by droverd"));
}

void Inbox::Read(google::protobuf::MessageLite& command) {
  while (true) {
    const absl::StatusOr<bool> complete = decoder_.Next(command);
    if (!complete.ok()) ExitWorker(1, complete.status().message());
    if (*complete) return;
    std::array<char, 65536> buffer;
    const ssize_t size = ReceiveWithFd(fd_, buffer, files_, 0);
    if (size > 0) {
      decoder_.Feed({buffer.data(), static_cast<size_t>(size)});
    } else if (size == 0 || errno != EINTR) {
      ExitWorker(0, "the daemon closed the channel");
    }
  }
}

SharedFd Inbox::TakeFile() {
  if (files_.empty()) return nullptr;
  SharedFd file = std::make_shared<Fd>(std::move(files_.front()));
  files_.pop_front();
  return file->valid() ? file : nullptr;
}

}  // namespace drover
