#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/process/fd.h"
#include "proto/wire.h"

namespace drover {

// A copy of one sequence's KV cache. The daemon holds the file and passes it to workers, but never
// interprets it.
struct Checkpoint {
  wire::Checkpoint info;
  SharedFd file;
};
using CheckpointPtr = std::shared_ptr<const Checkpoint>;

// The tier of the prefix cache that outlives workers. Used on the host's thread only.
class CheckpointCache {
 public:
  // Each takes a file descriptor, and is compared with every request.
  static constexpr size_t kMaxCheckpoints = 256;

  struct Origin {
    std::string device;
    std::string model;
  };
  // The checkpoints with the same `account` may take `bytes` together.
  struct Budget {
    std::string account;
    uint64_t bytes = 0;
  };
  struct Match {
    CheckpointPtr checkpoint;  // Null if none has any of the tokens.
    size_t tokens = 0;
  };

  explicit CheckpointCache(std::function<Budget(const Origin&)> budget_of)
      : budget_of_(std::move(budget_of)) {}

  // Replaces the checkpoints that it supersedes, such as those of the conversation's earlier turns.
  void Add(CheckpointPtr checkpoint, Origin origin);
  // Drops the least recently used until all budgets are met. Call when a budget may have shrunk.
  void Trim();
  // Exchanges the list of those on disk, which take no budget.
  void SwapOnDisk(std::vector<CheckpointPtr>& on_disk) { on_disk_.swap(on_disk); }

  // The one with the longest usable prefix of `ids`.
  Match Find(const std::string& layout, const std::string& scope,
             std::span<const int32_t> ids) const;
  void OnUsed(const CheckpointPtr& checkpoint);
  void Drop(const CheckpointPtr& checkpoint);
  void DropScope(const std::string& scope);

  // In RAM.
  uint64_t bytes() const;

 private:
  struct Entry {
    CheckpointPtr checkpoint;
    Origin origin;
  };

  std::function<Budget(const Origin&)> budget_of_;
  std::list<Entry> entries_;  // Most recently used first.
  std::vector<CheckpointPtr> on_disk_;
};

// How many leading tokens of `other` the checkpoint `one` could supply.
size_t TokensCovered(const wire::Checkpoint& one, const wire::Checkpoint& other);

// Whether `newer` has all the tokens of `older`, and can be cut back wherever that can.
bool Supersedes(const wire::Checkpoint& newer, const wire::Checkpoint& older);

}  // namespace drover
