#include "worker/llama/grammar/automaton.h"

#include <algorithm>
#include <array>

namespace drover::gbnf {

NodeId Automaton::AddNode() {
  nodes_.emplace_back();
  return static_cast<NodeId>(nodes_.size() - 1);
}

RuleId Automaton::AddRule() {
  rules_.push_back({AddNode()});
  return static_cast<RuleId>(rules_.size() - 1);
}

NodeId Automaton::Link(NodeId from, Edge edge) {
  if (edge.to == kNone) edge.to = AddNode();
  int32_t& head = edge.kind == Edge::kBytes ? nodes_[from].byte_edges : nodes_[from].other_edges;
  edge.next = std::exchange(head, static_cast<int32_t>(edges_.size()));
  return edges_.emplace_back(edge).to;
}

NodeId Automaton::AddText(NodeId from, std::string_view bytes) {
  for (const char c : bytes) {
    const auto byte = static_cast<uint8_t>(c);
    int32_t known = nodes_[from].byte_edges;
    while (known != kNone && edges_[known].low != byte) known = edges_[known].next;
    from = known != kNone ? edges_[known].to : Link(from, {Edge::kBytes, byte, byte});
  }
  return from;
}

// `bits` is a range of the values that one byte with `marker`, and `more_bytes` after it, encode.
void Automaton::AddUtf8(NodeId from, NodeId to, CodeRange bits, int more_bytes, uint8_t marker) {
  const auto [low, high] = bits;
  const int shift = 6 * more_bytes;
  const char32_t rest = (1U << shift) - 1;
  // The bytes after the first must have one range for all first bytes, so split where they do not.
  if (low >> shift != high >> shift && ((low & rest) != 0 || (high & rest) != rest)) {
    const char32_t split = (low & rest) != 0 ? (low | rest) + 1 : high & ~rest;
    AddUtf8(from, to, {low, split - 1}, more_bytes, marker);
    return AddUtf8(from, to, {split, high}, more_bytes, marker);
  }
  const NodeId next = Link(from, {.kind = Edge::kBytes,
                                  .low = static_cast<uint8_t>(marker | low >> shift),
                                  .high = static_cast<uint8_t>(marker | high >> shift),
                                  .to = more_bytes == 0 ? to : kNone});
  if (more_bytes > 0) AddUtf8(next, to, {low & rest, high & rest}, more_bytes - 1, 0x80);
}

NodeId Automaton::AddCharacter(NodeId from, std::span<const CodeRange> ranges) {
  struct Form {
    CodeRange codes;
    int more_bytes;
    uint8_t marker;
  };
  // The gap is the surrogates, which UTF-8 does not allow.
  constexpr std::array<Form, 5> kForms = {{{{0, 0x7F}, 0, 0},
                                           {{0x80, 0x7FF}, 1, 0xC0},
                                           {{0x800, 0xD7FF}, 2, 0xE0},
                                           {{0xE000, 0xFFFF}, 2, 0xE0},
                                           {{0x10000, kLastCode}, 3, 0xF0}}};
  // A node of its own, so that AddText() never takes one of these edges for a text's.
  const NodeId start = Link(from, {Edge::kEmpty});
  const NodeId end = AddNode();
  for (const auto& [low, high] : ranges) {
    for (const Form& form : kForms) {
      const CodeRange part(std::max(low, form.codes.first), std::min(high, form.codes.second));
      if (part.first <= part.second) AddUtf8(start, end, part, form.more_bytes, form.marker);
    }
  }
  return end;
}

NodeId Automaton::AddToken(NodeId from, int32_t id, bool other) {
  return Link(from, {.kind = other ? Edge::kOtherToken : Edge::kToken, .value = id});
}

NodeId Automaton::AddCalls(NodeId from, RuleId rule, int least, std::optional<int> most) {
  const auto call = [&](NodeId to) {
    return Link(from, {.kind = Edge::kCall, .value = rule, .to = to});
  };
  for (int i = 0; i < least; ++i) from = call(kNone);
  if (!most) {
    from = Link(from, {Edge::kEmpty});
    return call(from);
  }
  const NodeId end = *most > least ? AddNode() : from;
  for (int i = least; i < *most; ++i) {
    Link(from, {.kind = Edge::kEmpty, .to = end});
    from = call(i + 1 == *most ? end : kNone);
  }
  return end;
}

// Visits the nodes that each rule can reach without reading anything. Sets `can_be_empty`, and
// returns the rules that each rule calls from those nodes.
std::vector<std::vector<RuleId>> Automaton::FindFirstCalls() {
  using Place = std::pair<RuleId, NodeId>;
  std::vector<std::vector<RuleId>> calls(rules_.size());
  std::vector<std::vector<Place>> if_empty(rules_.size());  // Reached if that rule can be empty.
  std::vector<bool> seen(nodes_.size());
  std::vector<Place> open;
  open.reserve(rules_.size());
  for (RuleId id = 0; id < std::ssize(rules_); ++id) open.emplace_back(id, rules_[id].start);
  while (!open.empty()) {
    const auto [id, at] = open.back();
    open.pop_back();
    if (seen[at]) continue;
    seen[at] = true;
    if (nodes_[at].ends_rule && !std::exchange(rules_[id].can_be_empty, true))
      open.insert(open.end(), if_empty[id].begin(), if_empty[id].end());
    for (int32_t i = nodes_[at].other_edges; i != kNone; i = edges_[i].next) {
      const Edge& edge = edges_[i];
      if (edge.kind == Edge::kEmpty) open.emplace_back(id, edge.to);
      if (edge.kind != Edge::kCall) continue;
      calls[id].push_back(edge.value);
      (rules_[edge.value].can_be_empty ? open : if_empty[edge.value]).emplace_back(id, edge.to);
    }
  }
  return calls;
}

std::vector<RuleId> Automaton::Finish() {
  // A topological sort, by a depth-first search with its own stack: chains of rules can be long.
  std::vector<std::vector<RuleId>> calls = FindFirstCalls();
  enum class Mark : uint8_t { kNew, kOnPath, kSorted };
  std::vector<Mark> marks(rules_.size());
  auto order = static_cast<int32_t>(rules_.size());
  for (RuleId first = 0; first < std::ssize(rules_); ++first) {
    std::vector<RuleId> path(marks[first] == Mark::kNew ? 1 : 0, first);
    while (!path.empty()) {
      const RuleId id = path.back();
      marks[id] = calls[id].empty() ? Mark::kSorted : Mark::kOnPath;
      if (calls[id].empty()) {
        rules_[id].order = --order;
        path.pop_back();
        continue;
      }
      const RuleId called = calls[id].back();
      calls[id].pop_back();
      if (marks[called] == Mark::kOnPath) return {std::ranges::find(path, called), path.end()};
      if (marks[called] == Mark::kNew) path.push_back(called);
    }
  }
  return {};
}

}  // namespace drover::gbnf
