#include "worker/llama/vision/stepped_task.h"

namespace drover {

SteppedTask::SteppedTask(std::function<void(SteppedTask&)> work)
    : thread_([this, work = std::move(work)] {
        work(*this);
        const MutexLock lock(mutex_);
        Enter(State::kDone);
      }) {}

SteppedTask::~SteppedTask() {
  {
    const MutexLock lock(mutex_);
    abandoned_ = true;
    changed_.notify_all();
  }
  thread_.join();
}

void SteppedTask::Enter(State state) {
  state_ = state;
  changed_.notify_all();
}

bool SteppedTask::Advance(Duration slice, Duration patience) {
  const MutexLock lock(mutex_);
  if (state_ == State::kPreparing) changed_.wait_for(mutex_, patience);
  if (state_ == State::kPaused) {
    slice_end_ = std::chrono::steady_clock::now() + slice;
    Enter(State::kRunning);
    // With no time limit, so that a hung driver looks like a hang.
    while (state_ == State::kRunning) changed_.wait(mutex_);
  }
  return state_ == State::kDone;
}

bool SteppedTask::Pause() {
  const MutexLock lock(mutex_);
  if (state_ == State::kPreparing || std::chrono::steady_clock::now() > slice_end_) {
    Enter(State::kPaused);
    while (state_ == State::kPaused && !abandoned_) changed_.wait(mutex_);
  }
  return !abandoned_;
}

}  // namespace drover
