#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace drover::gbnf {

using NodeId = int32_t;
using RuleId = int32_t;
using CodeRange = std::pair<char32_t, char32_t>;  // Both ends are included.

inline constexpr char32_t kLastCode = 0x10FFFF;

// A compiled grammar. Each rule is a finite automaton over bytes, whose edges may call other rules.
//
// Each Add function extends the paths that end at `from`, and returns the node at their new end.
// None of them adds an edge into a node that existed before, so alternatives can share nodes.
class Automaton {
 public:
  static constexpr int32_t kNone = -1;
  // The node that a match reaches when the root rule has ended.
  static constexpr NodeId kDone = 0;

  struct Edge {
    enum Kind : uint8_t { kBytes, kEmpty, kCall, kToken, kOtherToken } kind;
    uint8_t low = 0;  // For kBytes, the range of bytes.
    uint8_t high = 0;
    int32_t value = 0;  // The rule of a kCall, or the id of a kToken or kOtherToken.
    NodeId to = kNone;
    int32_t next = kNone;  // The next edge in the node's list.
  };
  struct Node {
    int32_t byte_edges = kNone;  // The heads of two lists.
    int32_t other_edges = kNone;
    bool ends_rule = false;
  };
  struct Rule {
    NodeId start;
    // Set by Finish():
    bool can_be_empty = false;
    int32_t order = 0;  // Lower than that of each rule that it can call before reading anything.
  };

  RuleId AddRule();
  void ClearRule(RuleId rule) { rules_[rule].start = AddNode(); }
  // Makes `end` the end of one of its rule's alternatives.
  void EndAt(NodeId end) { nodes_[end].ends_rule = true; }
  // Texts with a common start share their nodes, so a long list of choices becomes a prefix tree.
  NodeId AddText(NodeId from, std::string_view bytes);
  // One character in any of the ranges, as UTF-8.
  NodeId AddCharacter(NodeId from, std::span<const CodeRange> ranges);
  // One whole token: `id`, or with `other`, any token but that.
  NodeId AddToken(NodeId from, int32_t id, bool other);
  // From `least` to `most` matches of the rule. An absent `most` is no limit.
  NodeId AddCalls(NodeId from, RuleId rule, int least, std::optional<int> most);

  // Call once all rules are complete. If the grammar has left recursion, which cannot be matched,
  // returns the rules of one cycle.
  std::vector<RuleId> Finish();

  const Node& node(NodeId id) const { return nodes_[id]; }
  const Edge& edge(int32_t index) const { return edges_[index]; }
  const Rule& rule(RuleId id) const { return rules_[id]; }
  size_t size() const { return edges_.size() + rules_.size(); }

 private:
  NodeId AddNode();
  // Creates the edge's `to` node if it has none, and returns it.
  NodeId Link(NodeId from, Edge edge);
  void AddUtf8(NodeId from, NodeId to, CodeRange bits, int more_bytes, uint8_t marker);
  std::vector<std::vector<RuleId>> FindFirstCalls();

  std::vector<Node> nodes_{1};
  std::vector<Edge> edges_;
  std::vector<Rule> rules_;
};

}  // namespace drover::gbnf
