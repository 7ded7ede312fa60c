#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

#include "lib/process/mutex.h"

namespace drover {

// Keeps the most recently used values, up to a total size, but always the newest. Safe on any
// thread.
template <typename Value>
class LruCache {
 public:
  using Pointer = std::shared_ptr<const Value>;

  explicit LruCache(size_t most_bytes) : most_bytes_(most_bytes) {}

  // Null if there is none.
  Pointer Find(const std::string& key) {
    const MutexLock lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    by_use_.splice(by_use_.end(), by_use_, found->second);
    return found->second->value;
  }

  Pointer Put(const std::string& key, Value value, size_t bytes) {
    Pointer shared = std::make_shared<const Value>(std::move(value));
    bytes += sizeof(Entry) + 2 * key.size();
    const MutexLock lock(mutex_);
    if (by_key_.contains(key)) return shared;
    for (bytes_ += bytes; bytes_ > most_bytes_ && !by_use_.empty(); by_use_.pop_front()) {
      bytes_ -= by_use_.front().bytes;
      by_key_.erase(by_use_.front().key);
    }
    by_key_[key] = by_use_.insert(by_use_.end(), {key, shared, bytes});
    return shared;
  }

 private:
  struct Entry {
    std::string key;
    Pointer value;
    size_t bytes;
  };

  const size_t most_bytes_;
  Mutex mutex_;
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Entry> by_use_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, typename std::list<Entry>::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace drover
