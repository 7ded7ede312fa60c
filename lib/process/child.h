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

// A child process and all its descendants: its family.
//
// The child has a session of its own, and none of our descriptors. The kernel kills it when the
// thread that started it ends, and prefers it to us when memory runs out. Starting a child
// makes this process a subreaper, so orphans of the family come to us, even those that left its
// session. No call blocks on the child. One thread at a time may use an object.
class Child {
 public:
  static absl::StatusOr<std::unique_ptr<Child>> Start(ChildSpec spec);

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();  // Kills the family, and does not wait for it.

  pid_t pid() const { return pid_; }

  // Our ends, for the caller to take.
  Fd channel;
  Fd in;
  OutputPump output;
  Fd exited;  // Readable once the child has ended. Not valid before Linux 5.3.

  // How the child itself ended, if it has.
  std::optional<ExitStatus> Status();

  // The child and its living descendants.
  std::vector<ProcessInfo> Family() const;
  // Signals those that read its input, and have no child that does: behind any number of shell
  // scripts, that is the real program. The scripts would end, or swallow the signal.
  void SignalReaders(int signal) const;

  // Sends SIGKILL to the whole family and reaps what has ended. True once nothing is left.
  bool KillAndReap();

 private:
  Child() = default;

  pid_t pid_ = 0;
  std::string input_;       // What /proc shows for its stdin.
  std::string mark_;        // An entry in the family's environment.
  std::set<pid_t> strays_;  // Adopted members that left the session.
  std::optional<ExitStatus> status_;
  bool gone_ = true;
};

}  // namespace drover
