// The grammars of numbers and strings. Each throws Refusal.
//
// A `wide` grammar forbids no value that the schema allows. Where it cannot be exact, it allows
// more, for Validator to check. Otherwise a grammar keeps to the usual values.
#pragma once

#include "daemon/chat/grammar/grammar.h"
#include "daemon/chat/json/json.h"

namespace drover {

// Reads a keyword that holds a count, such as minItems.
uint64_t CountOf(const OrderedJson& schema, const std::string& keyword, uint64_t fallback);

std::string NumberGrammar(Grammar& grammar, const OrderedJson& schema, bool integer, bool wide);

// How the characters of a string are written. The default is plain text.
struct Spelling {
  char quote = 0;           // If set, this, backslashes and control characters are escaped.
  bool raw_breaks = false;  // In quotes, line breaks and tabs need no escape.
  std::string closer;       // Without escapes: the marker that ends the string.
  std::string banned;       // Without escapes: ASCII characters that cannot be written.
  bool wide = false;
};

// Any one character.
std::string AnyCharacter(const Spelling& spelling);

// The characters of a string, without its quotes.
std::string StringGrammar(Grammar& grammar, const OrderedJson& schema, const Spelling& spelling);

// A grammar for the strings that the regular expression matches: in full, or if the spelling is
// wide, in any part.
std::string PatternGrammar(Grammar& grammar, std::string_view regex, const Spelling& spelling);

}  // namespace drover
