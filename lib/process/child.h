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
#include "lib/process/proc.h"

namespace drover {

struct ChildSpec {
  std::vector<std::string> argv;         // A program without a slash is looked up in PATH.
  std::vector<std::string> environment;  // "NAME=value", on top of ours.
  std::vector<int> cpus;                 // Empty for all of ours.
  int channel_fd = -1;                   // Gives the child a socket to us under this number.
  std::string folder;                    // Empty for ours.
  // With a terminal, its input and output are one raw pty, and stderr stays a pipe.
  enum class Input { kNone, kPipe, kTerminal } input = Input::kNone;
  // It stays when we die, to end its own children. It must notice the end of its channel.
  bool outlives_us = false;
};

// A child process and all its descendants: its family.
//
// The child has a session of its own, and none of our descriptors. The kernel kills it when the
// thread that started it ends, and prefers it to us when memory runs out. Starting a child
// makes this process a subreaper, so orphans of the family come to us, even those that left its
// session. No call blocks on the child. One thread at a time may use an object.
class Child {
 public:
  static absl::StatusOr<std::unique_ptr<Child>> Start(const ChildSpec& spec);

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();  // Kills the family, and does not wait for it.

  pid_t pid() const { return pid_; }

  // Our ends, for the caller to take.
  Fd channel;
  Fd in;
  Fd out;
  Fd err;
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
  std::filesystem::path input_;  // What /proc calls it.
  std::string mark_;             // An entry in the family's environment.
  std::set<pid_t> strays_;       // Adopted members that left the session.
  std::optional<ExitStatus> status_;
  bool gone_ = true;
};

}  // namespace drover
