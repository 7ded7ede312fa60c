#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace drover {

// The vocabulary as a prefix tree of bytes, for grammar-constrained sampling. It is stored as the
// tokens in sorted order, each without the start that it shares with the one before.
class TokenTree {
 public:
  // `texts` has each token's bytes, by id. Empty ones are left out.
  explicit TokenTree(std::span<const std::string> texts);

  // Calls `visit(id)` for each token whose bytes do not lead from the state `start` to `dead`.
  // `next(state, byte)` is called once for each prefix, and not for those that extend a dead one.
  template <typename State, typename Next, typename Visit>
  void ForEachAllowed(State start, State dead, const Next& next, const Visit& visit) const {
    std::vector<State> states(longest_ + 1, start);  // After each byte of the last token.
    size_t alive = 0;                                // How many of its bytes were accepted.
    for (const Entry& token : tokens_) {
      if (token.shared > alive) continue;
      const char* rest = &bytes_[token.offset];
      for (alive = token.shared; alive < token.size; ++alive) {
        states[alive + 1] = next(states[alive], rest[alive - token.shared]);
        if (states[alive + 1] == dead) break;
      }
      if (alive == token.size) visit(token.id);
    }
  }

 private:
  struct Entry {
    int32_t id;
    uint32_t shared;
    uint32_t size;
    uint32_t offset;  // Where its bytes after the first `shared` are in `bytes_`.
  };

  std::vector<Entry> tokens_;
  std::string bytes_;
  size_t longest_ = 0;
};

}  // namespace drover
