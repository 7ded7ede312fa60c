#include "daemon/pool/checkpoint_cache.h"

#include <algorithm>
#include <map>

#include "proto/checkpoints.h"

namespace drover {
namespace {

bool AreComparable(const wire::Checkpoint& a, const wire::Checkpoint& b) {
  return a.layout() == b.layout() && a.scope() == b.scope();
}

}  // namespace

size_t TokensCovered(const wire::Checkpoint& one, const wire::Checkpoint& other) {
  return AreComparable(one, other) ? UsableTokens(one, other.ids()) : 0;
}

bool Supersedes(const wire::Checkpoint& newer, const wire::Checkpoint& older) {
  const std::span<const int32_t> ids(older.ids());
  if (!AreComparable(newer, older) || CommonPrefix(newer.ids(), ids) < ids.size()) return false;
  if (newer.rewinds() || older.rewinds()) return newer.rewinds();
  return std::ranges::all_of(older.rewind_points(), [&](const wire::RewindPoint& point) {
    return UsableTokens(newer, ids.first(point.tokens())) == point.tokens();
  });
}

void CheckpointCache::Add(CheckpointPtr checkpoint, Origin origin) {
  const wire::Checkpoint& info = checkpoint->info;
  if (info.bytes() > budget_of_(origin).bytes) return;
  for (const Entry& entry : entries_) {
    if (std::cmp_equal(TokensCovered(entry.checkpoint->info, info), info.ids_size()))
      return OnUsed(entry.checkpoint);
  }
  entries_.remove_if([&](const Entry& entry) { return Supersedes(info, entry.checkpoint->info); });
  entries_.push_front({std::move(checkpoint), std::move(origin)});
  Trim();
}

void CheckpointCache::Trim() {
  std::map<std::string, uint64_t> used;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const Budget budget = budget_of_(entry->origin);
    const uint64_t bytes = entry->checkpoint->info.bytes();
    if (used[budget.account] + bytes > budget.bytes) {
      entry = entries_.erase(entry);
    } else {
      used[budget.account] += bytes;
      ++entry;
    }
  }
  while (entries_.size() > kMaxCheckpoints) entries_.pop_back();
}

CheckpointCache::Match CheckpointCache::Find(const std::string& layout, const std::string& scope,
                                             std::span<const int32_t> ids) const {
  Match best;
  const auto consider = [&](const CheckpointPtr& checkpoint) {
    if (checkpoint->info.layout() != layout || checkpoint->info.scope() != scope) return;
    if (const size_t tokens = UsableTokens(checkpoint->info, ids);
        tokens > best.tokens && (!checkpoint->info.has_checksum() ||
                                 IsWorthRestoring(checkpoint->info, tokens - best.tokens)))
      best = {checkpoint, tokens};
  };
  std::ranges::for_each(entries_, consider, &Entry::checkpoint);
  std::ranges::for_each(on_disk_, consider);
  return best;
}

void CheckpointCache::OnUsed(const CheckpointPtr& checkpoint) {
  if (const auto entry = std::ranges::find(entries_, checkpoint, &Entry::checkpoint);
      entry != entries_.end())
    entries_.splice(entries_.begin(), entries_, entry);
}

void CheckpointCache::Drop(const CheckpointPtr& checkpoint) {
  entries_.remove_if([&](const Entry& entry) { return entry.checkpoint == checkpoint; });
  std::erase(on_disk_, checkpoint);
}

void CheckpointCache::DropScope(const std::string& scope) {
  entries_.remove_if([&](const Entry& entry) { return entry.checkpoint->info.scope() == scope; });
}

uint64_t CheckpointCache::bytes() const {
  uint64_t bytes = 0;
  for (const Entry& entry : entries_) bytes += entry.checkpoint->info.bytes();
  return bytes;
}

}  // namespace drover
