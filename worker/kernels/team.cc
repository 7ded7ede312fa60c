#include "worker/kernels/team.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace drover::kernels {
namespace {

// How long an idle thread spins before it sleeps. This exceeds the gaps between the parallel loops
// of one step, since waking a thread takes tens of microseconds.
constexpr std::chrono::microseconds kSpinTime(300);
constexpr int kPausesPerYield = 64;
constexpr size_t kNumbersPerTask = 8192;

// Waits until `value` differs from `old`. Spins first, yielding to other threads, and then sleeps.
void AwaitChange(const std::atomic<uint32_t>& value, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kPausesPerYield; ++i) {
      if (value.load(std::memory_order_acquire) != old) return;
      hwy::Pause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  value.wait(old);
}

}  // namespace

void Team::ParallelFor(size_t count, Task task) {
  if (count <= 1 || size() == 1) {
    for (size_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  for (size_t i = 0; i < shares_.size(); ++i) {
    shares_[i].next.store(count * i / shares_.size(), std::memory_order_relaxed);
    shares_[i].end = count * (i + 1) / shares_.size();
  }
  task_ = &task;
  members_.store(kOpen, std::memory_order_release);
  Announce();
  Work(0);
  for (uint32_t busy = members_.fetch_and(~kOpen) & ~kOpen; busy > 0; busy = members_.load())
    AwaitChange(members_, busy);
}

void Team::ParallelForItems(size_t count, size_t item_size,
                            absl::FunctionRef<void(size_t item)> task) {
  const size_t run = kNumbersPerTask / std::max<size_t>(item_size, 1) + 1;
  ParallelFor((count + run - 1) / run, [&](size_t index, int /*thread*/) {
    for (size_t item = index * run; item < std::min(count, (index + 1) * run); ++item) task(item);
  });
}

void Team::Dismiss(std::atomic<bool>& done) {
  done = true;
  Announce();
}

void Team::Help(int thread, const std::atomic<bool>& done) {
  for (uint32_t seen = events_.load(); !done; seen = events_.load()) {
    if (Join()) {
      Work(thread);
      if (members_.fetch_sub(1) == 1) members_.notify_one();
    }
    AwaitChange(events_, seen);
  }
}

void Team::Announce() {
  ++events_;
  events_.notify_all();
}

bool Team::Join() {
  uint32_t members = members_.load();
  while ((members & kOpen) != 0) {
    if (members_.compare_exchange_weak(members, members + 1)) return true;
  }
  return false;
}

void Team::Work(int thread) {
  for (int i = 0; i < size(); ++i) {
    Share& share = shares_[(thread + i) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) (*task_)(index, thread);
    }
  }
}

}  // namespace drover::kernels
