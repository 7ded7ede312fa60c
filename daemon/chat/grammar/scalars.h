// The grammars of numbers and strings. Each throws Refusal.
#pragma once

#include "daemon/chat/grammar/grammar.h"
#include "daemon/chat/json/json.h"

namespace drover {

// Reads a keyword that holds a count, such as minItems.
uint64_t CountOf(const OrderedJson& schema, const std::string& keyword, uint64_t fallback);

std::string NumberGrammar(Grammar& grammar, const OrderedJson& schema, bool integer);

// How a string is written: JSON-escaped inside quotes, bare between tags, where it cannot contain
// "<", or as the whole answer.
enum class Spelling { kJson, kBare, kPlain };

// The characters of a string, without its quotes.
std::string StringGrammar(Grammar& grammar, const OrderedJson& schema, Spelling spelling);

struct Pattern {
  std::string expression;
  // The lengths of the shortest and longest match. Doubles, so that they can be infinite.
  double shortest = 0;
  double longest = 0;
};

// A grammar for the strings that the regular expression matches in full.
Pattern PatternGrammar(Grammar& grammar, std::string_view regex, Spelling spelling);

}  // namespace drover
