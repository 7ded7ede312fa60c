// Helpers that interpret the keywords of a JSON Schema, independently of GBNF.
#pragma once

#include <string>
#include <vector>

#include "daemon/chat/json/json.h"

namespace drover {

using Schema = OrderedJson;

// The schema with only the keywords that shape its grammar, and without the keyword `without`.
// Throws Refusal.
Schema Constraints(const Schema& schema, const std::string& without = "");

// A schema that allows every value that both allow, and as few others as it can. Throws Refusal.
Schema Merged(const Schema& first, const Schema& second);

// What the schema's $ref points to. Null if it has none, or if that is not inside `root`.
const Schema* Referenced(const Schema& root, const Schema& schema);

const std::vector<std::string>& AllTypes();
// The known types in the schema's `type`.
std::vector<std::string> NamedTypes(const Schema& schema);
// The types that the schema names, or else those that its keywords imply, or else all.
std::vector<std::string> TypesOf(const Schema& schema);
bool HasType(const OrderedJson& value, const std::vector<std::string>& types);

// The schemas of an array's first items, which is a list or null, and the schema of the rest.
std::pair<const Schema&, const Schema&> ItemsOf(const Schema& schema);

// Whether the schema has a const or an enum.
bool IsListed(const Schema& schema);
bool IsRequired(const Schema& schema, const std::string& name);

}  // namespace drover
