#pragma once

#include <memory>

#include "lib/process/executor.h"

namespace drover {

// One thread for work that blocks and has timers. Tasks wait until Start(), and run in order.
class TimerThread final : public TimedExecutor {
 public:
  TimerThread();
  ~TimerThread() override;

  void Start();
  // Waits for the running task. The others never run.
  void Stop();

  void Post(std::function<void()> task) override;
  void PostAfter(std::chrono::nanoseconds delay, std::function<void()> task) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
