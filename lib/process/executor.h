#pragma once

#include <chrono>
#include <functional>

namespace drover {

// A thread, or a pool of them, that runs tasks.
class Executor {
 public:
  virtual ~Executor() = default;

  // Safe on any thread. It never blocks, so callers must limit how many tasks they post.
  virtual void Post(std::function<void()> task) = 0;
};

// One thread that can also run a task later.
class TimedExecutor : public Executor {
 public:
  // Call only on that thread.
  virtual void PostAfter(std::chrono::nanoseconds delay, std::function<void()> task) = 0;
};

}  // namespace drover
