#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <utility>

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

  T Take() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !items_.empty(); });
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  std::list<T> TakeAll(bool wait) {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !wait || !items_.empty(); });
    return std::exchange(items_, {});
  }

  template <typename Predicate>
  void DropIf(const Predicate& predicate) {
    const std::scoped_lock lock(mutex_);
    items_.remove_if(predicate);
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::list<T> items_;
};

}  // namespace drover
