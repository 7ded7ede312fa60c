#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/supervisor/host.h"
#include "lib/process/child.h"
#include "lib/process/executor.h"

namespace boost::asio {
class io_context;
}

namespace drover {

struct ProcessContext {
  boost::asio::io_context& io;
  // Runs a function that calls the listener, as one input event of the event loop.
  std::function<void(const std::function<void()>&)> handle;
  ProcessListener& listener;
  std::string device;
  bool count_descendants = false;  // Whether MemoryBytes() includes the programs that it starts.
  // Closes checkpoints. Freeing their memory would stall the event loop for 0.1 s a gigabyte.
  std::shared_ptr<Executor> closer;
};

// Starts a child process, and keeps reading its channel, stdout and stderr so that it never blocks
// on them. Stdout and stderr are only logged, never parsed.
absl::StatusOr<std::unique_ptr<HostProcess>> StartHostProcess(const ChildSpec& spec,
                                                              ProcessContext context);

}  // namespace drover
