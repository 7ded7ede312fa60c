#pragma once

#include <functional>

namespace drover {

// A thread, or a pool of them, that runs tasks.
class Executor {
 public:
  virtual ~Executor() = default;

  // Safe on any thread. It never blocks, so callers must limit how many tasks they post.
  virtual void Post(std::function<void()> task) = 0;
};

}  // namespace drover
