#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"

namespace drover::kernels {

// A work-stealing parallel-for on threads that ggml owns. Thread 0 is the leader, and the others
// are helpers.
//
// There is no barrier: the leader takes over the tasks of a helper that has not arrived, and waits
// only for tasks that have started. So having more threads than free cores does not stall a loop.
class Team {
 public:
  using Task = absl::FunctionRef<void(size_t index, int thread)>;

  explicit Team(int threads) : shares_(threads) {}

  int size() const { return static_cast<int>(shares_.size()); }

  // For the leader. Runs `task` once for each index below `count`, and returns when all are done. A
  // thread gets consecutive indices for as long as it can, so a task may prefetch for the next.
  void ParallelFor(size_t count, Task task);
  // Like ParallelFor(), for `count` items that each touch about `item_size` numbers. Items are
  // grouped into tasks that are large enough to be worth handing to another thread.
  void ParallelForItems(size_t count, size_t item_size, absl::FunctionRef<void(size_t item)> task);
  // For the leader. Sets `done`, and makes Help() return.
  void Dismiss(std::atomic<bool>& done);

  // For the other threads. Runs tasks until the leader sets `done`.
  void Help(int thread, const std::atomic<bool>& done);

 private:
  static constexpr size_t kCacheLine = 64;
  static constexpr uint32_t kOpen = 1U << 31;

  // The indices that one thread starts with.
  struct alignas(kCacheLine) Share {
    std::atomic<size_t> next = 0;
    size_t end = 0;
  };

  void Announce();
  bool Join();
  void Work(int thread);

  std::vector<Share> shares_;
  const Task* task_ = nullptr;
  // The kOpen bit, set while helpers may join the current loop, plus the number of helpers in it.
  alignas(kCacheLine) std::atomic<uint32_t> members_ = 0;
  // Counts loops and dismissals. Idle helpers wait for it to change.
  alignas(kCacheLine) std::atomic<uint32_t> events_ = 0;
};

}  // namespace drover::kernels
