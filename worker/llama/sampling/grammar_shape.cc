#include "worker/llama/sampling/grammar_shape.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace drover {

GrammarShape ShapeOf(std::string_view gbnf) {
  constexpr uint64_t kLargestRepeat = 100'000;
  GrammarShape shape;
  uint64_t elements = gbnf.size();
  uint64_t widest = 0;
  uint64_t bars = 0;  // In this rule.
  uint64_t repeat = 0;
  char closer = 0;  // Of the literal, class, repeat or comment that is open.
  for (size_t i = 0; i < gbnf.size(); ++i) {
    const char c = gbnf[i];
    if (closer == 0) {
      shape.names_tokens |= c == '<';
      bars = c == '=' ? 0 : c == '|' ? bars + 1 : bars;
      widest = std::max(widest, bars);
      closer = c == '"' ? '"' : c == '[' ? ']' : c == '{' ? '}' : c == '#' ? '\n' : '\0';
    } else if (closer == '\n') {
      if (c == '\n' || c == '\r') closer = 0;
    } else if (closer == '}' && absl::ascii_isdigit(c)) {
      repeat = std::min(repeat * 10 + (c - '0'), kLargestRepeat);
    } else if (c == '\\') {
      ++i;
    } else {
      elements += 4 * repeat;
      repeat = 0;
      if (c == closer) closer = 0;
    }
  }
  shape.copy_cost = elements * (widest + 4);
  return shape;
}

}  // namespace drover
