#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/process/fd.h"
#include "lib/process/output_pump.h"

namespace drover {

struct ChildSpec {
  std::vector<std::string> argv;         // A program without a slash is looked up in PATH.
  std::vector<std::string> environment;  // "NAME=value" entries, which override ours.
  std::vector<int> cpus;                 // Its CPU affinity. Empty inherits ours.
  int channel_fd = -1;                   // If set, the child gets a socket to us as this fd.
  std::string folder;                    // Its working directory. Empty inherits ours.
  // With a terminal, stdin and stdout are one raw pty, and stderr stays a pipe.
  enum class Input { kNone, kPipe, kTerminal } input = Input::kNone;
  // If set, the child is not killed when this process dies, so that it can stop its own children
  // first. It must then notice by itself that its channel has closed.
  bool outlives_us = false;
};

// A started child, and our ends of its descriptors.
struct Launched {
  pid_t pid = 0;
  Fd channel;
  Fd in;
  OutputPump output;
  std::string stdin_name;  // What /proc shows for its stdin.
};

// Starts a child with Boost.Process, in a session of its own and with none of our other
// descriptors. The caller must reap it. Use Child, which does.
absl::StatusOr<Launched> Launch(const ChildSpec& spec);

}  // namespace drover
