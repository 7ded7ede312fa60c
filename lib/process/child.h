#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/process/exit_status.h"
#include "lib/process/fd.h"
#include "lib/process/launch.h"
#include "lib/process/proc.h"

namespace drover {

// Owns a child process and all its descendants, together called its family.
//
// The child runs in its own session, and inherits no descriptors but those in its ChildSpec. The
// kernel kills it when the thread that started it ends (unless `outlives_us` is set), and the OOM
// killer picks it before this process. Starting a child makes this process a subreaper, so orphaned
// descendants are reparented to it, even those that left the session. No method blocks on the
// child. Only one thread at a time may use an object.
class Child {
 public:
  static absl::StatusOr<std::unique_ptr<Child>> Start(ChildSpec spec);

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();  // Kills the family, and does not wait for it.

  pid_t pid() const { return pid_; }

  // The parent's ends of the child's descriptors. The caller may take them.
  Fd channel;
  Fd in;
  OutputPump output;
  Fd exited;  // Readable once the child has ended. Not valid before Linux 5.3.

  // How the child itself ended, if it has.
  std::optional<ExitStatus> Status();

  // The child and its living descendants.
  std::vector<ProcessInfo> Family() const;
  // Signals the innermost processes that read the child's stdin. Behind any number of wrapper
  // scripts, that is the real program. The scripts themselves would exit or swallow the signal.
  void SignalReaders(int signal) const;

  // Sends SIGKILL to the whole family and reaps what has ended. True once nothing is left.
  bool KillAndReap();

 private:
  Child() = default;

  pid_t pid_ = 0;
  std::string input_;       // What /proc shows for its stdin.
  std::string mark_;        // An environment entry that identifies the family's processes.
  std::set<pid_t> strays_;  // Adopted members that left the session.
  std::optional<ExitStatus> status_;
  bool gone_ = true;
};

}  // namespace drover
