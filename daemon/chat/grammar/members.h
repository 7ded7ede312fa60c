// Grammars for the members of an object, or of a set: each at most once, and some required.
#pragma once

#include "daemon/chat/grammar/grammar.h"

namespace drover {

// The most members whose presence AnyOrder() tracks. Its grammar doubles in size with each.
inline constexpr size_t kMaxTrackedMembers = 10;

struct Members {
  struct Listed {
    std::string expression;
    bool required = false;
  };

  std::vector<Listed> listed;
  std::string other;  // Matches any other member, which may repeat. Empty if there is none.
  std::string separator;
  // How many members there may be. A bound above 16 is enforced only if none is listed.
  uint64_t least = 0;
  uint64_t most = kUnbounded;
};

// Each throws Refusal if no choice of members fits the bounds.
//
// The listed members in their order, and then the others.
std::string ListedOrder(Grammar& grammar, Members members);
// The members in any order. It tracks the first required members, and then optional ones until it
// tracks `tracked` in all. A member that is not tracked may repeat, or be missing.
std::string AnyOrder(Grammar& grammar, Members members, size_t tracked);

}  // namespace drover
