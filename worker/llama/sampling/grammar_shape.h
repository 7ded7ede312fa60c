#pragma once

#include <cstdint>
#include <string_view>

namespace drover {

// Properties of a GBNF grammar that libllama does not expose, found by scanning its text.
struct GrammarShape {
  bool names_tokens = false;  // The grammar refers to whole tokens, as in <think> or <[42]>.
  // The rough cost of cloning the grammar's sampler. To clone it, libllama compares each open
  // alternative with each element of each rule.
  uint64_t copy_cost = 0;
};

GrammarShape ShapeOf(std::string_view gbnf);

}  // namespace drover
