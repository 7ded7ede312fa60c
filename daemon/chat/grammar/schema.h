// JSON Schema to GBNF. Every text that the grammar allows is valid; not every valid text is allowed
// (properties come in the schema's order, for one). A keyword that cannot be enforced is refused by
// name, as INVALID_ARGUMENT.
#pragma once

#include "daemon/chat/grammar/grammar.h"
#include "daemon/chat/json/json.h"

namespace drover {

// Returns an expression for the JSON values that fit `schema`. `what` names it in a failure.
absl::StatusOr<std::string> AddSchema(Grammar& grammar, const OrderedJson& schema,
                                      std::string_view what);

// How an object's properties are written as tags: before + NAME + between + VALUE + after.
struct TagStyle {
  std::string before;
  std::string between;
  std::string after;
  std::string closer;  // The part of `after` that no value may hold.
};

// The same for an object's properties in that style, with strings bare and other values as JSON.
absl::StatusOr<std::string> AddTaggedSchema(Grammar& grammar, const OrderedJson& schema,
                                            const TagStyle& style, std::string_view what);

}  // namespace drover
