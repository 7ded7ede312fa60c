#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>

namespace drover {

// A thread, or a pool of them, that runs tasks.
class Executor {
 public:
  virtual ~Executor() = default;

  // Safe on any thread. It never blocks, so callers must limit how many tasks they post.
  virtual void Post(std::function<void()> task) = 0;

  // Posts the task and waits for it. Never call it on one of the executor's own threads.
  void RunAndWait(const std::function<void()>& task) {
    const auto done = std::make_shared<std::promise<void>>();
    const std::future<void> finished = done->get_future();
    Post([&task, done] {
      task();
      done->set_value();
    });
    finished.wait();
  }
};

// One thread that can also run a task later.
class TimedExecutor : public Executor {
 public:
  // Call only on that thread.
  virtual void PostAfter(std::chrono::nanoseconds delay, std::function<void()> task) = 0;
};

}  // namespace drover
