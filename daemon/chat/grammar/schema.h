// Compiles JSON Schema to GBNF. Every text that the grammar allows is valid, but not every valid
// text is allowed: for example, properties must come in the schema's order. A keyword that cannot
// be enforced gives an INVALID_ARGUMENT error that names it.
#pragma once

#include "daemon/chat/grammar/grammar.h"
#include "daemon/chat/json/json.h"

namespace drover {

// Returns an expression for the JSON values that match `schema`. `what` names the schema in errors.
absl::StatusOr<std::string> AddSchema(Grammar& grammar, const OrderedJson& schema,
                                      std::string_view what);

// Returns an expression for the plain texts that the regular expression matches in full.
absl::StatusOr<std::string> AddRegex(Grammar& grammar, std::string_view regex,
                                     std::string_view what);

// How an object's properties are written as tags: before + NAME + between + VALUE + after.
struct TagStyle {
  std::string before;
  std::string between;
  std::string after;
  std::string closer;  // The part of `after` that a value may not contain.
};

// Like AddSchema(), for an object whose properties are written as tags in `style`. Strings are
// unquoted, and other values are JSON.
absl::StatusOr<std::string> AddTaggedSchema(Grammar& grammar, const OrderedJson& schema,
                                            const TagStyle& style, std::string_view what);

}  // namespace drover
