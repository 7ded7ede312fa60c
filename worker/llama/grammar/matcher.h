#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "worker/llama/grammar/call_stacks.h"

namespace drover::gbnf {

// Matches one reply against a grammar, in polynomial time. It is an Earley recognizer whose item
// sets are the states of a DFA that is built as it is needed, so a step that has been taken before
// is one table lookup. That makes it cheap to try every token of a vocabulary.
//
// The work for each token is bounded. Over the limit, status() fails, and new steps lead to kDead.
class Matcher {
 public:
  // Valid until the next Accept() or Restart().
  using State = int32_t;
  static constexpr State kDead = 0;

  explicit Matcher(Automaton automaton);

  // The state after the tokens accepted so far.
  State current() const { return current_; }
  // Whether the text so far is a whole match.
  bool complete() const;
  // Whether the grammar names a whole token here, as in <think> or !<[42]>.
  bool expects_token() const { return !states_[current_].token_edges.empty(); }
  const absl::Status& status() const { return status_; }
  // Whether optional work, such as looking ahead, can be afforded.
  bool has_spare_work() const { return work_left_ > kMostWork / 2; }

  State Next(State from, uint8_t byte) {
    const State known = states_[from].next[byte];
    return known != kUnknown ? known : Explore(from, byte);
  }
  // Whether the grammar names this token here, regardless of its text.
  bool NamesToken(int32_t id);
  bool Allows(int32_t id, std::string_view text) { return NamesToken(id) || After(text) != kDead; }

  // Advances past a token. If it is not allowed, current() becomes kDead.
  void Accept(int32_t id, std::string_view text);
  void Restart();

 private:
  static constexpr State kUnknown = -1;
  // Work is counted in items visited. A reply starts with kMostWork, and gets kWorkPerToken back
  // for each token. So one token may take about 100 ms, but a run of them only a few ms each.
  static constexpr int64_t kMostWork = 4'000'000;
  static constexpr int64_t kWorkPerToken = 100'000;

  struct StateData {
    const std::vector<Item>* items;  // Only those that can read something, or are at kDone.
    std::vector<std::pair<const Automaton::Edge*, StackId>> token_edges;
    std::array<State, 256> next;
  };

  State After(std::string_view text);
  State Explore(State from, uint8_t byte);
  // Adds all that follows from `open` without reading anything.
  State Close(std::vector<Item> open);
  State Add(std::vector<Item> items);
  bool Spend(int64_t work);
  void ClearStates();

  Automaton automaton_;
  CallStacks stacks_;
  absl::node_hash_map<std::vector<Item>, State> ids_;
  std::vector<StateData> states_;
  size_t state_bytes_ = 0;
  size_t kept_bytes_ = 0;  // What the last ClearStates() had to keep.
  State current_ = kDead;
  int64_t work_left_ = kMostWork;
  absl::Status status_;
};

}  // namespace drover::gbnf
