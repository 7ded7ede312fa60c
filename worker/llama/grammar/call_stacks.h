#pragma once

#include <compare>
#include <span>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "worker/llama/grammar/automaton.h"

namespace drover::gbnf {

using StackId = int32_t;

// A place in a match: a node of some rule, and where to go on when that rule ends.
struct Item {
  NodeId node;
  StackId stack;

  auto operator<=>(const Item&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Item& item) {
    return H::combine(std::move(hash), item.node, item.stack);
  }
};

// A graph-structured stack. Each id stands for all the call stacks under one call of a rule: it is
// the set of items at which the callers go on. Equal sets get the same id. So alternatives that
// call the same rule share the work of matching it, at any depth of nesting.
class CallStacks {
 public:
  static constexpr StackId kEmpty = 0;

  CallStacks() { Add({}); }
  CallStacks(CallStacks&&) = default;
  CallStacks& operator=(CallStacks&&) = default;

  // `returns` may be in any order, and have duplicates.
  StackId Add(std::vector<Item> returns);
  std::span<const Item> Returns(StackId id) const { return *by_id_[id]; }
  // Drops the stacks that `live` does not lead to, and gives `live` the new ids.
  void KeepOnly(std::span<Item> live);
  size_t bytes() const { return bytes_; }

 private:
  absl::node_hash_map<std::vector<Item>, StackId> ids_;
  std::vector<const std::vector<Item>*> by_id_;  // Each refers only to lower ids.
  size_t bytes_ = 0;
};

// Sorts the items, and removes duplicates.
void MakeSet(std::vector<Item>& items);

}  // namespace drover::gbnf
