#pragma once

#include <functional>
#include <memory>

#include "lib/process/executor.h"

namespace drover {

// Threads for slow work that must stay off the event loop.
class TaskPool final : public Executor {
 public:
  explicit TaskPool(int threads);
  ~TaskPool() override;

  void Post(std::function<void()> task) override;
  // Waits for the tasks already posted. Tasks posted afterwards never run.
  void Join();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
