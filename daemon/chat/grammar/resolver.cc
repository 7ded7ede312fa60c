#include "daemon/chat/grammar/resolver.h"

#include <algorithm>

#include "daemon/chat/grammar/refusal.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxSchemaDepth = 200;
constexpr size_t kMaxSchemaWork = size_t{32} << 20;

// Makes a branch of a oneOf miss `other`, by forbidding a key that only `other` requires. With
// `exact`, `other` asks for nothing but its keys, and no valid value may be forbidden.
void Exclude(const Schema& other, bool exact, Schema& branch) {
  std::vector<std::string> keys = other.value("required", std::vector<std::string>());
  std::erase_if(keys, [&](const std::string& key) { return IsRequired(branch, key); });
  if (!keys.empty() && (keys.size() == 1 || !exact) && branch.contains("properties"))
    branch["properties"][keys[0]] = false;
}

bool OnlyRequires(const Schema& schema) {
  size_t known = 0;
  for (const char* keyword : {"required", "type", "title", "description"})
    known += schema.count(keyword);
  return known == schema.size();
}

}  // namespace

SchemaResolver::Level::Level(SchemaResolver& resolver) : depth_(resolver.depth_) {
  if (depth_ == kMaxSchemaDepth)
    throw OverLimit(absl::StrCat("references nested more than ", kMaxSchemaDepth, " deep"));
  ++depth_;
}

void SchemaResolver::Spend(size_t bytes) {
  work_ += 64 + bytes;
  if (work_ > kMaxSchemaWork) throw OverLimit("so large a schema");
}

Schema SchemaResolver::Flattened(const Schema& schema) {
  const Level level(*this);
  Spend(0);
  Schema flat = Constraints(schema);
  if (!flat.contains("$ref") && !flat.contains("allOf")) return flat;
  const Schema parts = Field(flat, "allOf");
  flat.erase("allOf");
  if (flat.contains("$ref")) {
    const Schema* target = Referenced(root_, flat);
    if (target == nullptr) {
      Refuse("the \"$ref\" ", Quoted(flat["$ref"].get<std::string>()),
             ", which leads nowhere, or outside the schema");
    }
    flat = Merged(Flattened(*target), Constraints(flat, "$ref"));
    Spend(1000 + flat.dump().size());
  }
  for (const Schema& part : parts) {
    flat = Merged(flat, Flattened(part));
    Spend(1000 + flat.dump().size());
  }
  return flat;
}

std::vector<Schema> SchemaResolver::Branches(const Schema& schema, bool wide) {
  const std::string keyword = schema.contains("anyOf") ? "anyOf" : "oneOf";
  std::vector<Schema> own;
  std::vector<Schema> excluded;  // The branches that the others must miss.
  for (const Schema& branch : schema[keyword].get<std::vector<Schema>>()) {
    if (branch == false) continue;
    own.push_back(Flattened(branch));
    // A branch that lists its own properties already leaves out those of the others.
    if (keyword == "oneOf" && (wide ? OnlyRequires(branch) : schema.contains("properties")))
      excluded.push_back(own.back());
  }
  const Schema shared = Constraints(schema, keyword);
  std::vector<Schema> branches;
  for (const Schema& one : own) {
    Schema branch = Merged(shared, one);
    Spend(branch.dump().size());
    if (Field(branch, "type") == Schema::array()) continue;
    for (const Schema& other : excluded) {
      Spend(16 * Field(other, "required").size() * Field(branch, "required").size());
      Exclude(other, wide, branch);
    }
    branches.push_back(std::move(branch));
  }
  return branches;
}

std::vector<Schema> SchemaResolver::ListedValues(const Schema& schema) {
  const std::string keyword = schema.contains("const") ? "const" : "enum";
  std::vector<Schema> values = keyword == "const" ? std::vector<Schema>(1, schema["const"])
                                                  : schema["enum"].get<std::vector<Schema>>();
  const Schema others = Constraints(schema, keyword);
  std::erase_if(values,
                [&](const Schema& value) { return !validator_.Problem(value, others).empty(); });
  if (values.empty()) Refuse("an \"", keyword, "\" with no value that fits the other keywords");
  return values;
}

std::vector<std::pair<std::string, Schema>> SchemaResolver::Properties(const Schema& schema) {
  Schema listed = schema.value("properties", Schema::object());
  if (!listed.is_object()) Refuse("\"properties\" that is not an object");
  if (Field(schema, "required").size() > kMaxJsonMembers) Refuse("so long a \"required\"");
  for (const std::string& name : schema.value("required", std::vector<std::string>()))
    listed.emplace(name, nullptr);
  std::vector<std::pair<std::string, Schema>> properties;
  for (const auto& [name, own] : listed.items()) {
    Schema parts = own.is_null() ? Schema::array() : Schema::array({own});
    for (const auto& [pattern, part] : Field(schema, "patternProperties").items()) {
      Spend(1000 + pattern.size());
      if (validator_.Problem(name, {{"pattern", pattern}}).empty()) parts.push_back(part);
    }
    if (parts.empty()) parts.push_back(schema.value("additionalProperties", Schema(true)));
    if (std::count(parts.begin(), parts.end(), false) == 0 &&
        validator_.Problem(name, Field(schema, "propertyNames")).empty()) {
      properties.emplace_back(name, parts.size() == 1 ? parts[0] : Schema{{"allOf", parts}});
    } else if (IsRequired(schema, name)) {
      Refuse("the property ", Quoted(name), ", which is both required and forbidden");
    }
  }
  return properties;
}

}  // namespace drover
