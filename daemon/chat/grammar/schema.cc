#include "daemon/chat/grammar/schema.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_replace.h"
#include "daemon/chat/grammar/keywords.h"
#include "daemon/chat/grammar/refusal.h"
#include "daemon/chat/grammar/scalars.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxSchemaDepth = 200;
constexpr size_t kMaxSchemaWork = size_t{32} << 20;
constexpr std::string_view kQuote = R"("\"")";
constexpr std::string_view kComma = R"("," ws)";

class SchemaCompiler {
 public:
  SchemaCompiler(Grammar& grammar, const Schema& root) : grammar_(grammar), root_(root) {}

  std::string Value(const Schema& schema) {
    Schema own = Constraints(schema);
    const std::string key = own.dump();
    if (const auto known = rules_.find(key); known != rules_.end()) return known->second;
    Spend(key.size());
    if (++depth_ > kMaxSchemaDepth)
      Refuse("references nested more than ", kMaxSchemaDepth, " deep");
    std::string name = rules_[key] = grammar_.Declare();
    grammar_.Define(name, Body(Flattened(std::move(own))));
    --depth_;
    return name;
  }

  std::string Tagged(const TagStyle& style) {
    const Schema schema = Flattened(Constraints(root_));
    CheckKeywords(schema);
    std::string all(Grammar::kNothing);
    for (const auto& [name, property] : Properties(schema)) {
      const std::string tag = absl::StrCat(Grammar::Literal(style.before + name + style.between),
                                           " ", TaggedValue(property, style));
      absl::StrAppend(&all, " ", grammar_.Repeat(tag, IsRequired(schema, name) ? 1 : 0, 1));
    }
    return grammar_.Rule(all);
  }

 private:
  void Spend(size_t bytes) {
    work_ += 64 + bytes;
    if (work_ > kMaxSchemaWork || grammar_.full()) Refuse("so large a schema");
  }

  // Returns the schema with $ref and allOf resolved and merged into it.
  Schema Flattened(Schema schema) {
    while (schema.contains("$ref") || schema.contains("allOf")) {
      if (schema.contains("$ref")) {
        const auto ref = schema["$ref"].get<std::string>();
        if (!ref.starts_with('#'))
          Refuse("the \"$ref\" ", Quoted(ref), ", which is outside the schema");
        const Schema::json_pointer pointer(absl::StrReplaceAll(ref.substr(1), {{"%20", " "}}));
        if (!root_.contains(pointer)) Refuse("the \"$ref\" ", Quoted(ref), ", which leads nowhere");
        schema = Merged(root_.at(pointer), Constraints(schema, "$ref"));
      } else {
        const Schema parts = schema["allOf"];
        schema.erase("allOf");
        for (const Schema& part : parts) schema = Merged(schema, Deeper(part));
      }
      Spend(1000 + schema.dump().size());
    }
    return schema;
  }

  Schema Deeper(const Schema& part) {
    if (++depth_ > kMaxSchemaDepth)
      Refuse("references nested more than ", kMaxSchemaDepth, " deep");
    Schema flat = Flattened(Constraints(part));
    --depth_;
    return flat;
  }

  static void CheckKeywords(const Schema& schema) {
    for (const auto& [keyword, value] : schema.items()) {
      if (keyword != "type" && !TypedKeywords().contains(keyword))
        Refuse("the keyword ", Quoted(keyword));
    }
  }

  std::string Body(const Schema& schema) {
    std::vector<std::string> choices;
    if (schema.contains("nullable")) {
      choices.push_back(Value(Constraints(schema, "nullable")));
      if (schema["nullable"] == true) choices.emplace_back(R"("null")");
    } else if (const char* keyword = schema.contains("anyOf") ? "anyOf" : "oneOf";
               schema.contains(keyword)) {
      std::vector<Schema> branches;
      for (const Schema& branch : schema[keyword]) {
        branches.push_back(Merged(Constraints(schema, keyword), Deeper(branch)));
        choices.push_back(Value(branches.back()));
      }
      if (!schema.contains("anyOf")) CheckDisjoint(branches);
    } else if (IsListed(schema)) {
      for (const Schema& value : ListedValues(schema))
        choices.push_back(Grammar::Literal(value.dump()));
    } else {
      CheckKeywords(schema);
      for (const std::string& type : TypesOf(schema)) choices.push_back(OfType(schema, type));
    }
    if (choices.empty()) Refuse("an empty list of choices");
    return grammar_.AnyOf(choices);
  }

  // oneOf can be compiled as anyOf if no value matches two branches. The branches must differ by
  // type, by listed values, or by a required discriminator property.
  void CheckDisjoint(const std::vector<Schema>& branches) {
    for (size_t i = 0; i < branches.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (!Disjoint(branches[i], branches[j], true))
          Refuse("a \"oneOf\" whose branches may overlap (use anyOf)");
      }
    }
  }

  bool Disjoint(const Schema& a, const Schema& b, bool by_tag) {
    Spend(0);
    if (IsListed(a) && IsListed(b)) {
      const std::vector<Schema> values = ListedValues(a);
      return std::ranges::none_of(ListedValues(b), [&](const Schema& v) {
        Spend(values.size());
        return std::ranges::count(values, v) > 0;
      });
    }
    if (!Field(a, "type").is_string() || !Field(b, "type").is_string()) return false;
    const auto kind = [](const Schema& s) {
      return s["type"] == "integer" ? Schema("number") : s["type"];
    };
    if (kind(a) != kind(b)) return true;
    if (!by_tag || a["type"] != "object") return false;
    return std::ranges::any_of(Properties(a), [&](const auto& property) {
      const Schema& other = Field(Field(b, "properties"), property.first);
      return (IsRequired(a, property.first) && IsRequired(b, property.first)) && !other.is_null() &&
             Disjoint(Deeper(property.second), Deeper(other), false);
    });
  }

  std::string OfType(const Schema& schema, const std::string& type) {
    if (type == "object") return absl::StrCat(R"("{" ws )", Members(schema), R"( ws "}")");
    if (type == "array") return absl::StrCat(R"("[" ws )", Elements(schema), R"( ws "]")");
    if (type == "string")
      return absl::StrCat(kQuote, " ", StringGrammar(grammar_, schema, Spelling::kJson), " ",
                          kQuote);
    if (type == "number" || type == "integer")
      return NumberGrammar(grammar_, schema, type == "integer");
    if (type == "boolean") return grammar_.Rule(R"("true" | "false")");
    if (type != "null") Refuse("the \"type\" ", Quoted(type));
    return R"("null")";
  }

  static std::vector<std::pair<std::string, Schema>> Properties(const Schema& schema) {
    std::vector<std::pair<std::string, Schema>> properties;
    const Schema& listed = Field(schema, "properties");
    if (!listed.is_null() && !listed.is_object()) Refuse("\"properties\" that is not an object");
    if (Field(schema, "required").size() > kMaxJsonMembers) Refuse("so long a \"required\"");
    for (const auto& [name, property] : listed.items()) properties.emplace_back(name, property);
    std::set<std::string> unlisted;
    for (const std::string& name : schema.value("required", std::vector<std::string>())) {
      if (listed.contains(name) || !unlisted.insert(name).second) continue;
      properties.emplace_back(name, schema.value("additionalProperties", Schema(true)));
    }
    return properties;
  }

  std::string Members(const Schema& schema) {
    const auto properties = Properties(schema);
    const Schema extra = schema.value("additionalProperties", Schema(true));
    const Schema name =
        Merged(Deeper(schema.value("propertyNames", Schema(true))), {{"type", "string"}});
    if (properties.empty() && extra != false &&
        (!schema.contains("properties") || schema.contains("additionalProperties"))) {
      return grammar_.List(absl::StrCat(Value(name), R"( ":" " "? )", Value(extra)),
                           std::string(kComma), 0, kUnbounded);
    }
    if (name.size() > 1 && !IsListed(name)) Refuse(R"("propertyNames" beside "properties")");
    // Built from the last property backwards. `after` matches the remaining properties once a
    // member has been written, and `first` matches them when none has.
    std::string after(Grammar::kNothing);
    std::string first(Grammar::kNothing);
    for (auto property = properties.rbegin(); property != properties.rend(); ++property) {
      if (IsListed(name) && std::ranges::count(ListedValues(name), Schema(property->first)) == 0) {
        Refuse(R"(a property that "propertyNames" does not list)");
      }
      const std::string member =
          absl::StrCat(Grammar::Literal(Schema(property->first).dump() + ":"), R"( " "? )",
                       Value(property->second), " ", after);
      const bool required = IsRequired(schema, property->first);
      first = required ? grammar_.Rule(member) : grammar_.AnyOf({member, first});
      const std::string more = absl::StrCat(kComma, " ", member);
      after = required ? grammar_.Rule(more) : grammar_.AnyOf({more, after});
    }
    return first;
  }

  std::string Elements(const Schema& schema) {
    if (Field(schema, "uniqueItems") == true) Refuse("the keyword \"uniqueItems\"");
    const bool old_tuple = Field(schema, "items").is_array();
    const auto prefix = schema.value(old_tuple ? "items" : "prefixItems", std::vector<Schema>());
    const Schema& items = Field(schema, "items");
    const uint64_t least = CountOf(schema, "minItems", 0);
    uint64_t most = CountOf(schema, "maxItems", kUnbounded);
    // A tuple gets no extra items unless the schema asks for them.
    if (items == false ||
        (!prefix.empty() && (old_tuple || items.is_null()) && least <= prefix.size())) {
      most = std::min<uint64_t>(most, prefix.size());
    }
    if (least > most) Refuse("a \"minItems\" above the most items that fit");

    const uint64_t fixed = std::min<uint64_t>(prefix.size(), most);
    std::string all(Grammar::kNothing);
    if (most > fixed) {
      const std::string item = Value(items.is_null() || old_tuple ? Schema(true) : items);
      if (fixed == 0) return grammar_.List(item, std::string(kComma), least, most);
      all = grammar_.Repeat(absl::StrCat(kComma, " ", item), least - std::min(least, fixed),
                            most == kUnbounded ? most : most - fixed);
    }
    for (uint64_t i = fixed; i-- > 0;) {
      all = grammar_.Rule(absl::StrCat(i == 0 ? "" : kComma, " ", Value(prefix[i]), " ", all));
    }
    return all;
  }

  std::string TaggedValue(const Schema& property, const TagStyle& style) {
    const Schema schema = Deeper(property);
    const std::string after = Grammar::Literal(style.after);
    if (Field(property, "type") != "string") return Value(schema) + " " + after;
    if (schema.size() == 1) {
      return grammar_.Until(style.closer) + " " +
             Grammar::Literal(
                 style.after.substr(style.after.find(style.closer) + style.closer.size()));
    }
    if (!IsListed(schema)) {
      CheckKeywords(schema);
      return StringGrammar(grammar_, schema, Spelling::kBare) + " " + after;
    }
    std::vector<std::string> choices;
    for (const Schema& value : ListedValues(schema))
      choices.push_back(Grammar::Literal(value.get<std::string>()));
    return grammar_.AnyOf(choices) + " " + after;
  }

  Grammar& grammar_;
  const Schema& root_;
  std::map<std::string, std::string> rules_;  // Rule names by schema, so that recursion terminates.
  int depth_ = 0;
  size_t work_ = 0;
};

template <typename Compile>
absl::StatusOr<std::string> Guarded(std::string_view what, const Compile& compile) {
  try {
    return compile();
  } catch (const Refusal& refusal) {
    return Failure(Reason::kInvalidArgument, what, ": cannot enforce ", refusal.what());
  } catch (const Schema::exception& error) {
    return Failure(Reason::kInvalidArgument, what,
                   " has a keyword with a value of the wrong kind: ", Printable(error.what(), 200));
  }
}

}  // namespace

absl::StatusOr<std::string> AddSchema(Grammar& grammar, const OrderedJson& schema,
                                      std::string_view what) {
  return Guarded(what, [&] { return SchemaCompiler(grammar, schema).Value(schema); });
}

absl::StatusOr<std::string> AddRegex(Grammar& grammar, std::string_view regex,
                                     std::string_view what) {
  return Guarded(what, [&] { return PatternGrammar(grammar, regex, Spelling::kPlain).expression; });
}

absl::StatusOr<std::string> AddTaggedSchema(Grammar& grammar, const OrderedJson& schema,
                                            const TagStyle& style, std::string_view what) {
  return Guarded(what, [&] { return SchemaCompiler(grammar, schema).Tagged(style); });
}

}  // namespace drover
