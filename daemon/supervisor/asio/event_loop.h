#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "daemon/supervisor/host.h"
#include "lib/process/executor.h"

namespace drover {

// The production Host: one Asio thread, which owns all pool and supervisor state.
class EventLoop final : public Host, public TimedExecutor {
 public:
  EventLoop(const Supervision& rules, std::filesystem::path worker_program);
  ~EventLoop() override;

  // Starts the thread. The thread calls `advance` after every input event, at the time that
  // `advance` last returned, and at least once per heartbeat interval.
  void Start(std::function<absl::Time()> advance);
  // Stops and joins the thread. Tasks that have not run yet never will.
  void Stop();

  // Safe on any thread. Tasks run in the order in which they were posted.
  void Post(std::function<void()> task) override;
  void PostAfter(std::chrono::nanoseconds delay, std::function<void()> task) override;

  absl::Time Now() const override;
  absl::Time WallTime() const override;
  double Random() override;
  absl::StatusOr<std::unique_ptr<HostProcess>> StartWorker(const DeviceSettings& device,
                                                           ProcessListener& listener) override;
  absl::StatusOr<std::unique_ptr<HostProcess>> StartReset(const DeviceSettings& device,
                                                          ProcessListener& listener) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
