// What the keywords of one JSON Schema ask, apart from any grammar. These throw Refusal.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/chat/json/json.h"

namespace drover {

using Schema = OrderedJson;

// The type that each keyword is about.
const std::map<std::string, std::string>& TypedKeywords();

// The schema without its annotations, and without the keyword `without`.
Schema Constraints(const Schema& schema, const std::string& without = "");

// One schema that asks what both do.
Schema Merged(const Schema& first, const Schema& second);

// The types that it names, or else those that its keywords are about.
std::vector<std::string> TypesOf(const Schema& schema);

// Whether it has a const or an enum, and those of the values that have the schema's type.
bool IsListed(const Schema& schema);
std::vector<Schema> ListedValues(const Schema& schema);

bool IsRequired(const Schema& schema, const std::string& name);

}  // namespace drover
