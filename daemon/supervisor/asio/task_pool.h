#pragma once

#include <functional>
#include <memory>

namespace drover {

// Threads for slow work that must stay off the event loop. Callers bound what they post.
class TaskPool {
 public:
  explicit TaskPool(int threads);
  ~TaskPool();

  void Post(std::function<void()> task);
  // Waits for the tasks that were posted. Later ones never run.
  void Join();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
