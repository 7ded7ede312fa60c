#include "daemon/app/signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>

namespace drover {

Signals::Signals() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the limit on file size then fails like any other.
  // If the parent left SIGCHLD ignored, our children's exit statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  signals_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
}

int Signals::Wait(absl::Duration timeout) {
  std::array<pollfd, 2> fds = {{{signals_.get(), POLLIN, 0}, {wake_.get(), POLLIN, 0}}};
  poll(fds.data(), fds.size(),
       timeout == absl::InfiniteDuration() ? -1
                                           : static_cast<int>(absl::ToInt64Milliseconds(timeout)));
  eventfd_t wakes = 0;
  eventfd_read(wake_.get(), &wakes);
  signalfd_siginfo info{};
  return read(signals_.get(), &info, sizeof info) > 0 ? static_cast<int>(info.ssi_signo) : 0;
}

void Signals::Wake() { eventfd_write(wake_.get(), 1); }

}  // namespace drover
