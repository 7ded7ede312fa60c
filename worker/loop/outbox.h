#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "proto/wire.h"

namespace drover {

// Ends the process at once, with `why` on stderr. Destructors could hang in a driver, and a worker
// holds nothing worth saving.
[[noreturn]] void ExitWorker(int code, std::string_view why);
// The one thing that it does first, for an engine with processes of its own. By then the channel is
// closed, so the worker's requests have moved on.
void BeforeWorkerExit(std::function<void()> clean_up);

// The only report of a call.
wire::Report LastReport(uint64_t id);
wire::Report ErrorReport(uint64_t id, const absl::Status& status);

// Writes reports to the daemon, from any thread. Ends the process if the daemon is gone.
class Outbox {
 public:
  explicit Outbox(int fd) : fd_(fd) {}

  void Send(std::span<const wire::Report> reports);
  void Send(const wire::Report& report) { Send({&report, 1}); }

 private:
  int fd_;
  std::mutex mutex_;
};

}  // namespace drover
