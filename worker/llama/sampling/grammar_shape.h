#pragma once

#include <cstdint>
#include <string_view>

namespace drover {

// What libllama does not tell of a grammar.
struct GrammarShape {
  bool names_tokens = false;  // As <think> or <[42]> do.
  // Of copying it, roughly: libllama compares each open alternative with each element of each rule.
  uint64_t copy_cost = 0;
};

GrammarShape ShapeOf(std::string_view gbnf);

}  // namespace drover
