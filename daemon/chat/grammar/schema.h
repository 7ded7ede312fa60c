// Compiles JSON Schema to GBNF. Unknown keywords do not constrain. A grammar enforces what it can,
// so the finished value must still pass Validator.
#pragma once

#include <optional>

#include "daemon/chat/grammar/notation.h"

namespace drover {

// Returns an expression for the usual JSON values that match `schema`: for example, properties come
// in the schema's order. A schema that is malformed, or that no value fits, gives an
// INVALID_ARGUMENT error, in which `what` names it.
absl::StatusOr<std::string> AddSchema(Grammar& grammar, const OrderedJson& schema,
                                      std::string_view what);

// Returns an expression for the plain texts that the regular expression matches in full.
absl::StatusOr<std::string> AddRegex(Grammar& grammar, std::string_view regex,
                                     std::string_view what);

// How arguments are written one by one, with no braces around them. All but `text_closer` are
// expressions.
struct PairStyle {
  std::string before_key;
  std::string before_value;
  std::string after_value;
  std::string separator;
  // If `text_closer` is set, a string stands between these two, with no quotes or escapes.
  std::string before_text;
  std::string after_text;
  std::string text_closer;
};

struct ArgumentStyle {
  Notation notation;
  std::optional<PairStyle> pairs;  // Otherwise the arguments are an object.
  // An object may have properties that its schema neither lists nor forbids.
  bool unlisted_properties = false;
  // Properties come in the schema's order, which takes a far smaller grammar.
  bool compact = false;
};

struct ArgumentGrammar {
  std::string expression;  // Empty if the schema is over a limit. Its rules must be rolled back.
  bool skipped_parts = false;  // Malformed parts of the schema were left unconstrained.
};

// The grammar of a tool's arguments. It is wide (see scalars.h), and properties come in any order.
ArgumentGrammar AddArguments(Grammar& grammar, const OrderedJson& schema,
                             const ArgumentStyle& style);

}  // namespace drover
