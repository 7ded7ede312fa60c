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
  std::function<bool()> cancelled;                // Polled at least ten times a second.
  // For a child with a channel: a request to send on it, and a callback for the bytes that
  // the child sends back.
  std::string channel_input;
  std::function<void(std::string_view)> on_channel;
};

struct RunResult {
  ExitStatus status;
  std::string last_error_line;
};

// Runs a program and blocks until it exits. On a timeout or cancellation the program is killed, and
// the result is DEADLINE_EXCEEDED or CANCELLED.
absl::StatusOr<RunResult> RunToEnd(const ChildSpec& spec, const RunOptions& options);

}  // namespace drover
