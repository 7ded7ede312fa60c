#include "worker/llama/grammar/matcher.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "worker/llama/grammar/gbnf.h"

namespace drover::gbnf {
namespace {

using Edge = Automaton::Edge;
constexpr int32_t kNone = Automaton::kNone;

// The states are only a cache, which is cleared at this size.
constexpr size_t kCacheBytes = size_t{16} << 20;
constexpr size_t kMaxStackBytes = size_t{64} << 20;
// In units of work. Creating a state or a stack allocates, and testing an edge is a comparison.
constexpr int64_t kStateWork = 64;
constexpr int64_t kStackWork = 8;
constexpr int64_t kEdgesPerWork = 4;

bool NamesTokens(const Edge& edge) {
  return edge.kind == Edge::kToken || edge.kind == Edge::kOtherToken;
}

bool Fits(const Edge& edge, int32_t id) {
  return (edge.value == id) == (edge.kind == Edge::kToken);
}

// While a step is computed, the stack of a rule that is called in that step is not complete yet.
// A negative id stands for it.
StackId PendingStack(int32_t rule_order) { return ~rule_order; }
int32_t OrderOfPending(StackId stack) { return ~stack; }

}  // namespace

Matcher::Matcher(Automaton automaton) : automaton_(std::move(automaton)) {
  Add({});  // kDead.
  Restart();
}

void Matcher::Restart() {
  const Automaton::Rule& root = automaton_.rule(kRoot);
  current_ = Close({{root.start, stacks_.Add({{Automaton::kDone, CallStacks::kEmpty}})}});
}

bool Matcher::complete() const {
  const std::vector<Item>& items = *states_[current_].items;
  return !items.empty() && items[0].node == Automaton::kDone;
}

bool Matcher::Spend(int64_t work) {
  work_left_ -= work;
  if (status_.ok() && (work_left_ < 0 || kept_bytes_ > kMaxStackBytes)) {
    status_ = absl::FailedPreconditionError(
        "the grammar is too ambiguous: the reply so far matches it in too many ways to follow; "
        "make its alternatives and repeats overlap less");
  }
  return status_.ok();
}

Matcher::State Matcher::Add(std::vector<Item> items) {
  MakeSet(items);
  const auto [entry, added] =
      ids_.try_emplace(std::move(items), static_cast<State>(states_.size()));
  if (!added) return entry->second;
  StateData& state = states_.emplace_back(StateData{&entry->first});
  state.next.fill(state.items->empty() ? kDead : kUnknown);
  for (const Item& item : *state.items) {
    for (int32_t i = automaton_.node(item.node).other_edges; i != kNone;
         i = automaton_.edge(i).next) {
      if (NamesTokens(automaton_.edge(i)))
        state.token_edges.emplace_back(&automaton_.edge(i), item.stack);
    }
  }
  state_bytes_ += sizeof state + state.items->capacity() * sizeof(Item);
  Spend(kStateWork);
  return entry->second;
}

Matcher::State Matcher::Close(std::vector<Item> open) {
  std::vector<Item> items;
  // The callers of each rule that is called in this step, by the rule's order.
  std::map<int32_t, std::vector<Item>> callers;
  absl::flat_hash_set<Item> seen;
  while (!open.empty()) {
    if (!Spend(1)) return kDead;
    const Item item = open.back();
    open.pop_back();
    if (!seen.insert(item).second) continue;
    const Automaton::Node& node = automaton_.node(item.node);
    bool reads = node.byte_edges != kNone || item.node == Automaton::kDone;
    // A rule that ends in the step that called it is empty, which its callers have allowed for.
    if (node.ends_rule && item.stack >= 0)
      std::ranges::copy(stacks_.Returns(item.stack), std::back_inserter(open));
    for (int32_t i = node.other_edges; i != kNone; i = automaton_.edge(i).next) {
      const Edge& edge = automaton_.edge(i);
      reads = reads || NamesTokens(edge);
      if (edge.kind == Edge::kEmpty) open.push_back({edge.to, item.stack});
      if (edge.kind != Edge::kCall) continue;
      const Automaton::Rule& rule = automaton_.rule(edge.value);
      callers[rule.order].push_back({edge.to, item.stack});
      open.push_back({rule.start, PendingStack(rule.order)});
      if (rule.can_be_empty) open.push_back({edge.to, item.stack});
    }
    if (reads) items.push_back(item);
  }

  // In this order, each rule's callers already have their own stacks.
  std::map<int32_t, StackId> made;
  const auto resolve = [&](Item& item) {
    if (item.stack < 0) item.stack = made.at(OrderOfPending(item.stack));
  };
  for (auto& [order, returns] : callers) {
    std::vector<Item> merged;
    for (Item& item : returns) {
      resolve(item);
      // A tail call returns straight to the caller's callers, so right recursion does not pile up.
      const Automaton::Node& node = automaton_.node(item.node);
      const bool tail = node.byte_edges == kNone && node.other_edges == kNone;
      const std::span<const Item> more = tail ? stacks_.Returns(item.stack) : std::span(&item, 1);
      if (!Spend(kStackWork + std::ssize(more))) return kDead;
      merged.insert(merged.end(), more.begin(), more.end());
    }
    made.emplace(order, stacks_.Add(std::move(merged)));
  }
  std::ranges::for_each(items, resolve);
  return Add(std::move(items));
}

Matcher::State Matcher::Explore(State from, uint8_t byte) {
  if (!status_.ok()) return kDead;
  std::vector<Item> moved;
  // The bytes around `byte` that take the same edges, and so lead to the same state.
  int low = 0;
  int high = UINT8_MAX;
  int64_t edges = 0;
  for (const Item& item : *states_[from].items) {
    for (int32_t i = automaton_.node(item.node).byte_edges; i != kNone;
         i = automaton_.edge(i).next) {
      const Edge& edge = automaton_.edge(i);
      ++edges;
      if (edge.high < byte) {
        low = std::max(low, edge.high + 1);
      } else if (edge.low > byte) {
        high = std::min(high, edge.low - 1);
      } else {
        low = std::max<int>(low, edge.low);
        high = std::min<int>(high, edge.high);
        moved.push_back({edge.to, item.stack});
      }
    }
  }
  Spend(1 + edges / kEdgesPerWork);
  const State to = moved.empty() ? kDead : Close(std::move(moved));
  std::ranges::fill(std::span(states_[from].next).subspan(low, high - low + 1), to);
  return to;
}

Matcher::State Matcher::After(std::string_view text) {
  State state = current_;
  for (const char byte : text) state = Next(state, byte);
  return state;
}

bool Matcher::NamesToken(int32_t id) {
  const auto& edges = states_[current_].token_edges;
  const auto found =
      std::ranges::find_if(edges, [&](const auto& entry) { return Fits(*entry.first, id); });
  return Spend((found - edges.begin()) / (4 * kEdgesPerWork)) && found != edges.end();
}

void Matcher::Accept(int32_t id, std::string_view text) {
  State next = After(text);
  std::vector<Item> moved;
  for (const auto& [edge, stack] : states_[current_].token_edges) {
    if (Fits(*edge, id)) moved.push_back({edge->to, stack});
  }
  if (!moved.empty()) {
    std::ranges::copy(*states_[next].items, std::back_inserter(moved));
    next = Close(std::move(moved));
  }
  current_ = next;
  work_left_ = std::min(work_left_ + kWorkPerToken, kMostWork);
  if (state_bytes_ + stacks_.bytes() > 2 * kept_bytes_ + kCacheBytes) ClearStates();
}

void Matcher::ClearStates() {
  std::vector<Item> items = *states_[current_].items;
  stacks_.KeepOnly(items);
  kept_bytes_ = stacks_.bytes();
  states_.clear();
  ids_.clear();
  state_bytes_ = 0;
  Add({});
  current_ = Add(std::move(items));
}

}  // namespace drover::gbnf
