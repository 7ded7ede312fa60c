#include "daemon/chat/grammar/keywords.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "daemon/chat/grammar/formats.h"
#include "daemon/chat/grammar/refusal.h"
#include "lib/text/display.h"
#include "lib/text/percent.h"

namespace drover {
namespace {

// Maps each keyword that shapes a grammar to the JSON type that it applies to, if only to one.
const std::map<std::string, std::string>& Keywords() {
  static const auto keywords = [] {
    const std::map<std::string, std::vector<std::string>> by_type = {
        {"", {"$ref", "allOf", "anyOf", "const", "enum", "nullable", "oneOf", "type"}},
        {"object",
         {"additionalProperties", "maxProperties", "minProperties", "patternProperties",
          "properties", "propertyNames", "required"}},
        {"array",
         {"additionalItems", "items", "maxItems", "minItems", "prefixItems", "uniqueItems"}},
        {"string", {"format", "maxLength", "minLength", "pattern"}},
        {"number", {"exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum", "multipleOf"}}};
    std::map<std::string, std::string> all;
    for (const auto& [type, names] : by_type) {
      for (const std::string& name : names) all[name] = type;
    }
    return all;
  }();
  return keywords;
}

Schema CommonTypes(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  Schema common = Schema::array();
  for (const std::string& one : a) {
    for (const std::string& other : b) {
      if (one == other) common.push_back(one);
      if (std::set{one, other} == std::set<std::string>{"integer", "number"})
        common.push_back("integer");
    }
  }
  return common;
}

Schema BothOf(const Schema& a, const Schema& b) {
  return a == false || b == false ? Schema(false) : Schema{{"allOf", Schema::array({a, b})}};
}

}  // namespace

const std::vector<std::string>& AllTypes() {
  static const std::vector<std::string> types = {"object", "array",   "string",
                                                 "number", "boolean", "null"};
  return types;
}

Schema Constraints(const Schema& schema, const std::string& without) {
  if (!schema.is_object() && schema != true) Refuse("a schema that is neither an object nor true");
  Schema kept = Schema::object();
  if (schema == true) return kept;
  for (const auto& [keyword, value] : schema.items()) {
    if (keyword == "$dynamicRef" || keyword == "$recursiveRef" ||
        (keyword.starts_with("unevaluated") && value != true))
      Refuse("the keyword ", Quoted(keyword));
    // In old drafts, `required` is a boolean in the property itself.
    if (keyword != without && Keywords().contains(keyword) &&
        (keyword != "required" || !value.is_boolean()))
      kept[keyword] = value;
  }
  return kept;
}

Schema Merged(const Schema& first, const Schema& second) {
  Schema all = Constraints(first);
  const Schema more = Constraints(second);
  for (const auto& [keyword, value] : more.items()) {
    if (!all.contains(keyword) || all[keyword] == value) {
      all[keyword] = value;
    } else if (keyword == "type") {
      all[keyword] = CommonTypes(TypesOf(all), TypesOf(more));
    } else if (keyword == "required" || keyword == "allOf") {
      for (const Schema& item : value) all[keyword].push_back(item);
    } else if (keyword == "properties" || keyword == "patternProperties") {
      for (const auto& [name, property] : value.items()) {
        Schema& known = all[keyword][name];
        known = known.is_null() ? property : BothOf(known, property);
      }
    } else if (keyword == "additionalProperties" ||
               (keyword == "items" && value.is_object() && all[keyword].is_object())) {
      all[keyword] = BothOf(all[keyword], value);
    } else if (keyword == "enum" && value.is_array()) {
      const std::set<nlohmann::json> others(value.begin(), value.end());
      std::erase_if(all[keyword].get_ref<Schema::array_t&>(),
                    [&](const Schema& one) { return !others.contains(one); });
    } else if (keyword.starts_with("min") || keyword == "exclusiveMinimum") {
      all[keyword] = std::max(all[keyword], value);
    } else if (keyword.starts_with("max") || keyword == "exclusiveMaximum") {
      all[keyword] = std::min(all[keyword], value);
    }
  }
  return all;
}

const Schema* Referenced(const Schema& root, const Schema& schema) {
  const Schema& ref = Field(schema, "$ref");
  if (!ref.is_string() || !ref.get_ref<const std::string&>().starts_with('#')) return nullptr;
  try {
    return &root.at(Schema::json_pointer(PercentDecoded(ref.get<std::string>().substr(1))));
  } catch (const Schema::exception&) {
    return nullptr;
  }
}

std::vector<std::string> NamedTypes(const Schema& schema) {
  std::vector<std::string> types;
  for (const Schema& type : Field(schema, "type")) {
    if (type == "integer" ||
        (type.is_string() && std::ranges::count(AllTypes(), type.get<std::string>()) > 0))
      types.push_back(type);
  }
  return types;
}

std::vector<std::string> TypesOf(const Schema& schema) {
  if (std::vector<std::string> named = NamedTypes(schema); !named.empty()) return named;
  std::set<std::string> implied;
  for (const auto& [keyword, about] : Keywords()) {
    if (!about.empty() && schema.contains(keyword) &&
        (keyword != "format" || FormatOf(schema) != nullptr))
      implied.insert(about);
  }
  return implied.empty() ? AllTypes() : std::vector(implied.begin(), implied.end());
}

bool HasType(const OrderedJson& value, const std::vector<std::string>& types) {
  const bool whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return std::ranges::any_of(types, [&](const std::string& type) {
    return type == value.type_name() || (whole && type == "integer");
  });
}

std::pair<const Schema&, const Schema&> ItemsOf(const Schema& schema) {
  static const Schema none;
  const Schema& items = Field(schema, "items");
  if (items.is_array()) return {items, Field(schema, "additionalItems")};
  const Schema& prefix = Field(schema, "prefixItems");
  return {prefix.is_array() ? prefix : none, items};
}

bool IsListed(const Schema& schema) { return schema.contains("const") || schema.contains("enum"); }

bool IsRequired(const Schema& schema, const std::string& name) {
  const Schema& required = Field(schema, "required");
  return std::count(required.begin(), required.end(), name) > 0;
}

}  // namespace drover
