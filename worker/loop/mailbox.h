#pragma once

#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

namespace drover {

// Hands items to one thread, in order. The daemon's slots and queues bound what it can hold.
template <typename T>
class Mailbox {
 public:
  void Put(T item) {
    {
      const std::scoped_lock lock(mutex_);
      items_.push_back(std::move(item));
    }
    arrived_.notify_one();
  }

  std::vector<T> TakeAll(bool wait) {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !wait || !items_.empty(); });
    return std::exchange(items_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<T> items_;
};

}  // namespace drover
