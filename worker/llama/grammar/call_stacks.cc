#include "worker/llama/grammar/call_stacks.h"

#include <algorithm>

namespace drover::gbnf {

void MakeSet(std::vector<Item>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

StackId CallStacks::Add(std::vector<Item> returns) {
  constexpr size_t kOverheadBytes = 80;
  MakeSet(returns);
  const auto [entry, added] =
      ids_.try_emplace(std::move(returns), static_cast<StackId>(by_id_.size()));
  if (added) {
    by_id_.push_back(&entry->first);
    bytes_ += kOverheadBytes + entry->first.capacity() * sizeof(Item);
  }
  return entry->second;
}

void CallStacks::KeepOnly(std::span<Item> live) {
  std::vector<bool> used(by_id_.size());
  for (const Item& item : live) used[item.stack] = true;
  for (size_t id = by_id_.size(); id-- > 0;) {
    if (!used[id]) continue;
    for (const Item& item : *by_id_[id]) used[item.stack] = true;
  }
  CallStacks kept;
  std::vector<StackId> new_ids(by_id_.size());
  for (size_t id = 0; id < by_id_.size(); ++id) {
    if (!used[id]) continue;
    std::vector<Item> returns = *by_id_[id];
    for (Item& item : returns) item.stack = new_ids[item.stack];
    new_ids[id] = kept.Add(std::move(returns));
  }
  for (Item& item : live) item.stack = new_ids[item.stack];
  *this = std::move(kept);
}

}  // namespace drover::gbnf
