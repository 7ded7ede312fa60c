#pragma once

#include <functional>

namespace drover {

// A thread, or a pool of them, that runs tasks.
class Executor {
 public:
  virtual ~Executor() = default;

  // From any thread. It returns at once, so callers must bound what they post.
  virtual void Post(std::function<void()> task) = 0;
};

}  // namespace drover
