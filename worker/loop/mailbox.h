#pragma once

#include <list>
#include <utility>

#include "lib/process/mutex.h"

namespace drover {

// A queue from any thread to one consumer thread. It has no limit of its own: the daemon's slots
// and queues bound the number of items.
template <typename T>
class Mailbox {
 public:
  void Put(T item) {
    {
      const MutexLock lock(mutex_);
      items_.push_back(std::move(item));
    }
    arrived_.notify_one();
  }

  T Take() {
    const MutexLock lock(mutex_);
    while (items_.empty()) arrived_.wait(mutex_);
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  std::list<T> TakeAll(bool wait) {
    const MutexLock lock(mutex_);
    while (wait && items_.empty()) arrived_.wait(mutex_);
    return std::exchange(items_, {});
  }

  template <typename Predicate>
  void DropIf(const Predicate& predicate) {
    const MutexLock lock(mutex_);
    items_.remove_if(predicate);
  }

 private:
  Mutex mutex_;
  CondVar arrived_;
  std::list<T> items_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace drover
