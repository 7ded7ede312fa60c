#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "daemon/supervisor/host.h"
#include "lib/process/executor.h"

namespace drover {

// The real Host: one Asio thread, which owns all pool and supervisor state.
class EventLoop final : public Host, public Executor {
 public:
  EventLoop(const Supervision& rules, std::filesystem::path worker_program);
  ~EventLoop() override;

  // Starts the thread. It calls `advance` after every input, at the time that `advance` returns,
  // and at least once in each heartbeat interval.
  void Start(std::function<absl::Time()> advance);
  // Ends the thread. Tasks that have not run never do.
  void Stop();

  // From any thread. Tasks run in order.
  void Post(std::function<void()> task) override;
  // From any other thread, between Start() and Stop(): waits for the task.
  void RunAndWait(const std::function<void()>& task);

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
