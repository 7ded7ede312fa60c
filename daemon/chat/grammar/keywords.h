// Helpers that interpret the keywords of a JSON Schema, independently of GBNF. They throw Refusal.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/chat/json/json.h"

namespace drover {

using Schema = OrderedJson;

// Maps each keyword to the JSON type that it applies to.
const std::map<std::string, std::string>& TypedKeywords();

// The schema without its annotations, and without the keyword `without`.
Schema Constraints(const Schema& schema, const std::string& without = "");

// A schema with the constraints of both, as in allOf.
Schema Merged(const Schema& first, const Schema& second);

// The types that the schema names, or else the types that its keywords imply.
std::vector<std::string> TypesOf(const Schema& schema);

// IsListed() says whether the schema has a const or an enum. ListedValues() returns those values
// that match the schema's type.
bool IsListed(const Schema& schema);
std::vector<Schema> ListedValues(const Schema& schema);

bool IsRequired(const Schema& schema, const std::string& name);

}  // namespace drover
