#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "lib/process/mutex.h"
#include "proto/wire.h"
#include "worker/loop/engine.h"

namespace drover {

// Exits the process at once, printing `why` to stderr. Destructors are skipped: they could hang in
// a device driver, and a worker holds nothing worth saving.
[[noreturn]] void ExitWorker(int code, std::string_view why);
// Sets the one clean-up function that ExitWorker() runs, for an engine that has child processes.
// The channel is closed before it runs, so the daemon can already move the requests elsewhere.
void BeforeWorkerExit(std::function<void()> clean_up);

// An empty report that ends the call `id`.
wire::Report LastReport(uint64_t id);
// Marks an error as the request's own fault, so that the client is shown its message. The daemon
// only logs the message of any other error.
absl::Status WithFault(absl::Status error, wire::Fault fault);
wire::Report ErrorReport(uint64_t id, const absl::Status& status);

// Writes reports to the daemon, from any thread. Ends the process if the daemon is gone.
class Outbox {
 public:
  explicit Outbox(int fd) : fd_(fd) {}

  void Send(std::span<const wire::Report> reports);
  void Send(const google::protobuf::MessageLite& report);
  void SendCheckpoints(const std::string& model, std::vector<CheckpointFile> checkpoints);

 private:
  void Write(std::string_view frames, const Fd* file = nullptr);

  int fd_;
  Mutex mutex_;  // Keeps the frames of different threads from interleaving.
};

}  // namespace drover
