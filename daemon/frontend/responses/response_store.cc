#include "daemon/frontend/responses/response_store.h"

#include <algorithm>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace drover {
namespace {

constexpr std::string_view kIdPrefix = "resp_";

uint64_t BytesOf(const StoredResponse& response) {
  constexpr uint64_t kEntryBytes = 512;
  uint64_t bytes =
      kEntryBytes + response.body.capacity() + response.items.capacity() * sizeof(StoredItem);
  for (const StoredItem& item : response.items) bytes += item.id.capacity() + item.json.capacity();
  return bytes;
}

}  // namespace

std::string StoredResponse::NewId() {
  std::random_device random;
  std::string id(kIdPrefix);
  for (int i = 0; i < 4; ++i) absl::StrAppend(&id, absl::Hex(random(), absl::kZeroPad8));
  return id;
}

std::string StoredResponse::NextItemId(std::string_view prefix) const {
  return absl::StrCat(prefix, "_", id.substr(kIdPrefix.size()), "_", items.size());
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

std::optional<StoredItem> ResponseStore::FindItem(const std::string& key, std::string_view id) {
  const std::vector<std::string_view> parts = absl::StrSplit(id, absl::MaxSplits('_', 2));
  size_t index = 0;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[2], &index)) return std::nullopt;
  const std::shared_ptr<const StoredResponse> response =
      Find(key, absl::StrCat(kIdPrefix, parts[1]));
  if (!response || index >= response->items.size() || response->items[index].id != id)
    return std::nullopt;
  return response->items[index];
}

bool ResponseStore::Erase(const std::string& key, const std::string& id) {
  const MutexLock lock(mutex_);
  const auto account = accounts_.find(key);
  if (account == accounts_.end() || !account->second.by_id.contains(id)) return false;
  Drop(account, account->second.by_id.at(id));
  return true;
}

}  // namespace drover
