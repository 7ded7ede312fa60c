// The interfaces through which the supervisor and the pool reach the clock and child processes, so
// that tests can simulate both. All are used on one thread, the host's thread, which in droverd is
// the event loop. A ProcessListener is never called from within a call to Host or HostProcess.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "config/settings.h"
#include "lib/process/exit_status.h"
#include "lib/process/fd.h"
#include "proto/wire.h"

namespace drover {

class ProcessListener {
 public:
  virtual ~ProcessListener() = default;

  // OnReport() and OnBroken() are never called after HostProcess::Kill().
  virtual void OnReport(const wire::Report& report) = 0;
  // The process ended (`why` is empty), or its channel cannot be read.
  virtual void OnBroken(const std::string& why) = 0;

  // Called after Kill(), once the process and all its descendants are gone. No callback follows.
  virtual void OnGone(ExitStatus status) = 0;
};

class HostProcess {
 public:
  virtual ~HostProcess() = default;

  virtual int pid() const = 0;
  virtual uint64_t MemoryBytes() const = 0;
  virtual std::vector<std::string> StderrTail() const = 0;
  // `file` goes with the command, and may be null.
  virtual void Send(const wire::Command& command, SharedFd file) = 0;
  // Takes the file that came with a checkpoint's report. Null unless it is sealed against changes
  // and has exactly that size.
  virtual SharedFd TakeSealedFile(uint64_t bytes) = 0;
  // Lifts or restores the limit on how fast the process's output is logged.
  virtual void SetLogAll(bool all) = 0;
  // A worker gets `grace` to exit by itself after its channel is closed, and then SIGKILL.
  virtual void Kill(absl::Duration grace) = 0;
};

class Host {
 public:
  virtual ~Host() = default;

  // A monotonic clock that stops while the daemon is paused or the machine is suspended.
  virtual absl::Time Now() const = 0;
  virtual absl::Time WallTime() const = 0;
  virtual double Random() = 0;  // From 0 to 1.

  virtual absl::StatusOr<std::unique_ptr<HostProcess>> StartWorker(const DeviceSettings& device,
                                                                   ProcessListener& listener) = 0;
  virtual absl::StatusOr<std::unique_ptr<HostProcess>> StartReset(const DeviceSettings& device,
                                                                  ProcessListener& listener) = 0;
};

}  // namespace drover
