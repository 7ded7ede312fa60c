#include "daemon/chat/grammar/keywords.h"

#include <algorithm>
#include <set>

#include "daemon/chat/grammar/refusal.h"
#include "lib/text/display.h"

namespace drover {
namespace {

bool IsAnnotation(const std::string& keyword) {
  static const std::set<std::string> annotations = {
      "$comment",    "$defs",      "$id",         "$schema",       "default",
      "definitions", "deprecated", "description", "discriminator", "example",
      "examples",    "id",         "readOnly",    "title",         "writeOnly"};
  return annotations.contains(keyword) || keyword.starts_with("x-");
}

std::string TypeOf(const Schema& value) {
  return value.is_number_integer() ? "integer" : value.type_name();
}

}  // namespace

const std::map<std::string, std::string>& TypedKeywords() {
  static const std::map<std::string, std::string> keywords = {{"additionalProperties", "object"},
                                                              {"properties", "object"},
                                                              {"propertyNames", "object"},
                                                              {"required", "object"},
                                                              {"items", "array"},
                                                              {"maxItems", "array"},
                                                              {"minItems", "array"},
                                                              {"prefixItems", "array"},
                                                              {"uniqueItems", "array"},
                                                              {"format", "string"},
                                                              {"maxLength", "string"},
                                                              {"minLength", "string"},
                                                              {"pattern", "string"},
                                                              {"exclusiveMaximum", "number"},
                                                              {"exclusiveMinimum", "number"},
                                                              {"maximum", "number"},
                                                              {"minimum", "number"},
                                                              {"multipleOf", "number"}};
  return keywords;
}

Schema Constraints(const Schema& schema, const std::string& without) {
  if (!schema.is_object() && schema != true) Refuse("a schema that is neither an object nor true");
  Schema kept = Schema::object();
  if (schema == true) return kept;
  for (const auto& [keyword, value] : schema.items()) {
    if (keyword != without && !IsAnnotation(keyword)) kept[keyword] = value;
  }
  return kept;
}

Schema Merged(const Schema& first, const Schema& second) {
  Schema all = Constraints(first);
  const Schema more = Constraints(second);
  for (const auto& [rest, listed] :
       {std::pair("additionalProperties", "properties"), {"items", "prefixItems"}}) {
    if ((all.contains(rest) && more.contains(listed)) ||
        (more.contains(rest) && all.contains(listed))) {
      Refuse("\"", rest, "\" in one of two schemas that both apply");
    }
  }
  for (const auto& [keyword, value] : more.items()) {
    if (!all.contains(keyword) || all[keyword] == value) {
      all[keyword] = value;
    } else if (keyword == "required") {
      for (const Schema& name : value) all[keyword].push_back(name);
    } else if (keyword == "properties") {
      for (const auto& [name, property] : value.items()) {
        Schema& known = all[keyword][name];
        known = known.is_null() ? property : Schema{{"allOf", Schema::array({known, property})}};
      }
    } else {
      Refuse("two values of ", Quoted(keyword), " that both apply");
    }
  }
  return all;
}

std::vector<std::string> TypesOf(const Schema& schema) {
  const Schema& type = Field(schema, "type");
  if (type.is_string()) return {type.get<std::string>()};
  if (!type.is_null()) return type.get<std::vector<std::string>>();
  std::set<std::string> implied;
  for (const auto& [keyword, about] : TypedKeywords()) {
    if (schema.contains(keyword)) implied.insert(about);
  }
  if (implied.empty()) return {"object", "array", "string", "number", "boolean", "null"};
  return {implied.begin(), implied.end()};
}

std::vector<Schema> ListedValues(const Schema& schema) {
  const std::string keyword = schema.contains("const") ? "const" : "enum";
  const Schema others = Constraints(schema, keyword);
  for (const auto& [other, value] : others.items()) {
    const bool repeats =
        other == "enum" && std::count(value.begin(), value.end(), schema["const"]) > 0;
    if (other != "type" && !repeats) Refuse(Quoted(other), " beside \"", keyword, "\"");
  }
  std::vector<Schema> values = keyword == "const" ? std::vector<Schema>(1, schema["const"])
                                                  : schema["enum"].get<std::vector<Schema>>();
  const std::vector<std::string> types = TypesOf(schema);
  std::erase_if(values, [&](const Schema& value) {
    return std::ranges::count(types, TypeOf(value)) +
               std::ranges::count(types, value.type_name()) ==
           0;
  });
  if (values.empty()) Refuse("an \"", keyword, "\" with no value of its type");
  return values;
}

bool IsListed(const Schema& schema) { return schema.contains("const") || schema.contains("enum"); }

bool IsRequired(const Schema& schema, const std::string& name) {
  const Schema& required = Field(schema, "required");
  return std::count(required.begin(), required.end(), name) > 0;
}

}  // namespace drover
