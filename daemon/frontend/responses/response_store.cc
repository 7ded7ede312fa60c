#include "daemon/frontend/responses/response_store.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace drover {
namespace {

uint64_t BytesOf(const StoredResponse& response) {
  constexpr uint64_t kEntryBytes = 512;
  uint64_t bytes =
      kEntryBytes + response.body.capacity() + response.items.capacity() * sizeof(StoredItem);
  for (const StoredItem& item : response.items) bytes += item.id.capacity() + item.json.capacity();
  return bytes;
}

}  // namespace

std::string StoredResponse::NextItemId(std::string_view prefix) const {
  return absl::StrCat(prefix, "_", id.substr(kResponseIdPrefix.size()), "_", items.size());
}

std::string ResponseOfItem(std::string_view item_id) {
  const std::vector<std::string_view> parts = absl::StrSplit(item_id, absl::MaxSplits('_', 2));
  return parts.size() == 3 ? absl::StrCat(kResponseIdPrefix, parts[1]) : "";
}

std::optional<StoredItem> FindStoredItem(const ResponseFinder& find, std::string_view item_id) {
  const std::shared_ptr<const StoredResponse> response = find(ResponseOfItem(item_id));
  size_t index = 0;
  if (!response || !absl::SimpleAtoi(item_id.substr(item_id.rfind('_') + 1), &index) ||
      index >= response->items.size() || response->items[index].id != item_id)
    return std::nullopt;
  return response->items[index];
}

bool ResponseStore::Put(const std::string& key, std::shared_ptr<const StoredResponse> response,
                        uint64_t limit) {
  const uint64_t bytes = BytesOf(*response);
  const uint64_t added = bytes <= limit ? bytes : 0;
  const MutexLock lock(mutex_);
  while (bytes_ + added > limit) {
    const auto largest = std::ranges::max_element(accounts_, {}, [&](const auto& account) {
      return account.second.bytes + (account.first == key ? added : 0);
    });
    Drop(largest, largest->second.by_use.begin());
  }
  if (added == 0) return false;
  Account& account = accounts_[key];
  const auto entry = account.by_use.insert(account.by_use.end(), {std::move(response), bytes});
  account.by_id[entry->response->id] = entry;
  account.bytes += bytes;
  bytes_ += bytes;
  return true;
}

void ResponseStore::Drop(Accounts::iterator account, std::list<Entry>::iterator entry) {
  bytes_ -= entry->bytes;
  account->second.bytes -= entry->bytes;
  account->second.by_id.erase(entry->response->id);
  account->second.by_use.erase(entry);
  if (account->second.by_use.empty()) accounts_.erase(account);
}

std::shared_ptr<const StoredResponse> ResponseStore::Find(const std::string& key,
                                                          const std::string& id) {
  const MutexLock lock(mutex_);
  const auto account = accounts_.find(key);
  if (account == accounts_.end() || !account->second.by_id.contains(id)) return nullptr;
  std::list<Entry>& by_use = account->second.by_use;
  by_use.splice(by_use.end(), by_use, account->second.by_id.at(id));
  return by_use.back().response;
}

bool ResponseStore::Erase(const std::string& key, const std::string& id) {
  const MutexLock lock(mutex_);
  const auto account = accounts_.find(key);
  if (account == accounts_.end() || !account->second.by_id.contains(id)) return false;
  Drop(account, account->second.by_id.at(id));
  return true;
}

}  // namespace drover
