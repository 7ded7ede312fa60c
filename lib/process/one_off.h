#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "drover/wire/v1/one_off.pb.h"
#include "lib/process/launch.h"
#include "proto/wire.h"

namespace drover {

struct OneOffOptions {
  absl::Duration timeout;
  std::function<bool()> cancelled;
  std::function<void(uint64_t done, uint64_t total)> on_progress;
};

// Runs one command in a new worker process, and blocks until the process exits. `worker.argv` must
// hold only the program. `activity`, such as "reading m.gguf", starts the error message if the
// worker dies.
//
// An error that the worker reports becomes MODEL_INVALID or STORE_FAILED. Death by a signal is
// MODEL_INVALID too, since the usual cause is a bad model file.
absl::StatusOr<wire::OneOffReport> RunOneOff(ChildSpec worker, const wire::OneOffCommand& command,
                                             std::string_view activity,
                                             const OneOffOptions& options);

}  // namespace drover
