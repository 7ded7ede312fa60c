#include "daemon/chat/grammar/property.h"

#include <algorithm>

#include "daemon/chat/grammar/validator.h"

namespace drover {
namespace {

constexpr unsigned kAnyType = ~0U;

// A bit for each of AllTypes().
unsigned BitOf(const std::string& type) {
  return 1U << (std::ranges::find(AllTypes(), type == "integer" ? "number" : type) -
                AllTypes().begin());
}

}  // namespace

PropertySchema::PropertySchema(const Schema& root, const std::string& name) : root_(&root) {
  Collect(root, name, /*in_branch=*/false);
  if (!always_.empty()) branches_.clear();
  unsigned bits = branches_.empty() ? kAnyType : 0;
  for (const Schema* schema : branches_) bits |= TypeBits(*schema);
  for (const Schema* schema : always_) bits &= TypeBits(*schema);
  for (const std::string& type : AllTypes()) {
    if ((bits & BitOf(type)) != 0) types_.push_back(type);
  }
}

void PropertySchema::Collect(const Schema& object, const std::string& name, bool in_branch) {
  if (--visits_left_ < 0) return;
  const Schema* own = &Field(Field(object, "properties"), name);
  for (const auto& [pattern, part] : Field(object, "patternProperties").items()) {
    if (own->is_null() && --visits_left_ > 0 && Regex(pattern).Search(name, regex_steps_) == true)
      own = &part;
  }
  if (own->is_null()) own = &Field(object, "additionalProperties");
  if (own->is_object()) (in_branch ? branches_ : always_).push_back(own);
  if (const Schema* target = Referenced(*root_, object)) Collect(*target, name, in_branch);
  for (const std::string_view keyword : {"allOf", "anyOf", "oneOf"}) {
    for (const Schema& part : Field(object, keyword))
      Collect(part, name, in_branch || keyword != "allOf");
  }
}

unsigned PropertySchema::TypeBits(const Schema& schema) {
  if (--visits_left_ < 0) return kAnyType;
  unsigned bits = kAnyType;
  const auto narrow = [&](const auto& choices, const auto& bits_of) {
    unsigned any = 0;
    for (const auto& choice : choices) any |= bits_of(choice);
    if (any != 0) bits &= any;
  };
  narrow(NamedTypes(schema), BitOf);
  narrow(Field(schema, "enum"), [](const Schema& value) { return BitOf(value.type_name()); });
  if (schema.contains("const")) bits &= BitOf(schema["const"].type_name());
  for (const char* keyword : {"anyOf", "oneOf"})
    narrow(Field(schema, keyword), [&](const Schema& branch) { return TypeBits(branch); });
  for (const Schema& part : Field(schema, "allOf")) bits &= TypeBits(part);
  if (const Schema* target = Referenced(*root_, schema)) bits &= TypeBits(*target);
  return bits | (Field(schema, "nullable") == true ? BitOf("null") : 0);
}

bool PropertySchema::Allows(const OrderedJson& value) const {
  Validator validator(*root_);
  const auto fits = [&](const Schema* schema) {
    // A schema with no type but a string's keywords, such as a pattern, is meant for a string.
    return (schema->contains("type") || TypesOf(*schema) != std::vector<std::string>{"string"}) &&
           validator.Problem(value, *schema).empty();
  };
  return std::ranges::all_of(always_, fits) &&
         (branches_.empty() || std::ranges::any_of(branches_, fits));
}

}  // namespace drover
