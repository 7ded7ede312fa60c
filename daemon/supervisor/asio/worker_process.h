#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/supervisor/host.h"
#include "lib/process/child.h"

namespace boost::asio {
class io_context;
}

namespace drover {

struct ProcessContext {
  boost::asio::io_context& io;
  // Runs a batch of calls to the listener as one input of the loop.
  std::function<void(const std::function<void()>&)> handle;
  ProcessListener& listener;
  std::string device;
  // How long a worker gets to end by itself once its channel is closed, before SIGKILL.
  absl::Duration stop_grace;
  bool log_all = false;
};

// Starts a child, and from then on always drains its channel, its stdout and its stderr. The last
// two go only to the log.
absl::StatusOr<std::unique_ptr<HostProcess>> StartHostProcess(const ChildSpec& spec,
                                                              ProcessContext context);

}  // namespace drover
