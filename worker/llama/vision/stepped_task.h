#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "lib/process/mutex.h"

namespace drover {

// Runs a long call into a library a slice at a time, like a coroutine. The call has a thread of its
// own. Until its first Pause() it prepares, beside the owner. From then on it runs only while the
// owner waits in Advance(), so the two never compute at once.
class SteppedTask {
 public:
  using Duration = std::chrono::steady_clock::duration;

  explicit SteppedTask(std::function<void(SteppedTask&)> work);
  SteppedTask(const SteppedTask&) = delete;
  SteppedTask& operator=(const SteppedTask&) = delete;
  // Abandons the work, and waits for it to return.
  ~SteppedTask();

  // For the owner. Waits up to `patience` for the work to be prepared, and if it is, lets it run
  // until its first Pause() after `slice`. Returns true once the work has returned.
  bool Advance(Duration slice, Duration patience);

  // For the work. Returns false if it is abandoned.
  bool Pause();
  bool abandoned() const { return abandoned_; }

 private:
  enum class State { kPreparing, kPaused, kRunning, kDone };

  void Enter(State state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  CondVar changed_;
  State state_ ABSL_GUARDED_BY(mutex_) = State::kPreparing;
  std::chrono::steady_clock::time_point slice_end_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> abandoned_ = false;
  std::thread thread_;
};

}  // namespace drover
