#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/process/mutex.h"

namespace drover {

struct StoredItem {
  std::string id;
  std::string json;
};

struct StoredResponse {
  // The id for the next of `items`, by which FindStoredItem() finds it.
  std::string NextItemId(std::string_view prefix) const;

  std::string id;
  std::string body;
  // The whole conversation, so that a response does not depend on any other: its input, which
  // starts with the previous response's items, and then its output.
  std::vector<StoredItem> items;
  size_t inputs = 0;
};

inline constexpr std::string_view kResponseIdPrefix = "resp_";

// Gives the caller's response with an id, or null.
using ResponseFinder = std::function<std::shared_ptr<const StoredResponse>(const std::string& id)>;

// The id of the response in which an item got its id.
std::string ResponseOfItem(std::string_view item_id);
std::optional<StoredItem> FindStoredItem(const ResponseFinder& find, std::string_view item_id);

// Keeps responses in memory. `key` identifies an API key, and each key sees only its own. Safe on
// any thread.
class ResponseStore {
 public:
  // To stay within `limit` bytes, drops the least recently used responses of the key that holds the
  // most. Returns false if this response alone is over the limit.
  bool Put(const std::string& key, std::shared_ptr<const StoredResponse> response, uint64_t limit);
  // Null if there is none.
  std::shared_ptr<const StoredResponse> Find(const std::string& key, const std::string& id);
  // Returns false if there is none.
  bool Erase(const std::string& key, const std::string& id);

 private:
  struct Entry {
    std::shared_ptr<const StoredResponse> response;
    uint64_t bytes;
  };
  struct Account {
    std::list<Entry> by_use;  // The least recently used first.
    std::map<std::string, std::list<Entry>::iterator> by_id;
    uint64_t bytes = 0;
  };
  using Accounts = std::map<std::string, Account>;

  void Drop(Accounts::iterator account, std::list<Entry>::iterator entry)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Accounts accounts_ ABSL_GUARDED_BY(mutex_);  // None is empty.
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace drover
