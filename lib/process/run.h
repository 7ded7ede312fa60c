#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/process/child.h"

namespace drover {

struct RunOptions {
  absl::Duration timeout;
  std::function<void(std::string_view)> on_line;  // Each line of stdout.
  std::function<bool()> cancelled;                // Asked ten times a second.
  // For a child with a channel: a short request to send on it, and what gets the child's answer.
  std::string channel_input;
  std::function<void(std::string_view)> on_channel;
};

struct RunResult {
  ExitStatus status;
  std::string last_error_line;
};

// Runs a program to its end, blocking. At the timeout or a cancel it is killed, and the result is
// DEADLINE_EXCEEDED or CANCELLED.
absl::StatusOr<RunResult> RunToEnd(const ChildSpec& spec, const RunOptions& options);

}  // namespace drover
