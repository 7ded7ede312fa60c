#include "daemon/chat/grammar/schema.h"

#include <algorithm>

#include "daemon/chat/grammar/members.h"
#include "daemon/chat/grammar/refusal.h"
#include "daemon/chat/grammar/resolver.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr std::string_view kComma = R"("," ws)";
// In an object with more properties than this, an optional one may repeat.
constexpr size_t kTrackedProperties = 5;

// Where a value stands: as a literal, as all the arguments of a call, or as one argument in pairs.
enum class Place { kLiteral, kArguments, kInPair };

class SchemaCompiler {
 public:
  // With `for_tool`, the grammar is wide, and a malformed part allows any value.
  SchemaCompiler(Grammar& grammar, const Schema& root, const ArgumentStyle& style, bool for_tool)
      : grammar_(grammar),
        resolver_(root),
        speller_(grammar, style.notation, for_tool),
        style_(style),
        pairs_(style.pairs.value_or(PairStyle())),
        for_tool_(for_tool) {}

  std::string Value(const Schema& schema, Place place = Place::kLiteral) {
    const std::set<std::string> outer = std::exchange(unconsumed_, {});
    std::string name = Alternative(schema, place);
    unconsumed_ = outer;
    return name;
  }

  bool skipped_parts() const { return skipped_parts_; }

 private:
  std::string Alternative(const Schema& schema, Place place) {
    std::string name;
    try {
      const Schema flat = resolver_.Flattened(schema);
      const std::string key = absl::StrCat(place, flat.dump());
      resolver_.Spend(key.size());
      if (grammar_.full()) throw OverLimit("so large a schema");
      if (const auto known = rules_.find(key); known != rules_.end()) {
        if (unconsumed_.contains(known->second)) Refuse("a schema that is its own alternative");
        return known->second;
      }
      const SchemaResolver::Level level(resolver_);
      name = rules_[key] = grammar_.Declare();
      unconsumed_.insert(name);
      grammar_.Define(name, Body(flat, place));
    } catch (const OverLimit&) {
      throw;
    } catch (const std::exception&) {
      if (!for_tool_) throw;
      skipped_parts_ = true;
      if (name.empty()) return Value(true, place);
      grammar_.Define(name, Value(true, place));
    }
    unconsumed_.erase(name);
    return name;
  }

  std::string Body(const Schema& schema, Place place) {
    std::vector<std::string> choices;
    if (schema.contains("nullable")) {
      choices.push_back(Alternative(Constraints(schema, "nullable"), place));
      if (schema["nullable"] == true && place != Place::kArguments)
        choices.push_back(Fixed(nullptr, place));
    } else if (schema.contains("anyOf") || schema.contains("oneOf")) {
      for (const Schema& branch : resolver_.Branches(schema, for_tool_))
        choices.push_back(Alternative(branch, place));
    } else if (place == Place::kArguments) {
      const std::string members = Object(schema, style_.pairs.has_value());
      choices.push_back(style_.pairs ? members : absl::StrCat(R"("{" ws )", members, R"( ws "}")"));
    } else if (IsListed(schema)) {
      for (const Schema& value : resolver_.ListedValues(schema))
        choices.push_back(Fixed(value, place));
    } else {
      if (schema.contains("type") && NamedTypes(schema).empty())
        Refuse("the \"type\" ", Printable(schema["type"].dump(), 64));
      const bool any_type = for_tool_ && !schema.contains("type");
      for (const std::string& type : any_type ? AllTypes() : TypesOf(schema)) {
        choices.push_back(type == "string" && IsRaw(place) ? RawString(schema)
                                                           : Placed(OfType(schema, type), place));
      }
    }
    if (choices.empty()) Refuse("an empty list of choices");
    return grammar_.AnyOf(choices);
  }

  bool IsRaw(Place place) const { return place == Place::kInPair && !pairs_.text_closer.empty(); }

  std::string Placed(const std::string& literal, Place place) const {
    if (place != Place::kInPair) return literal;
    return absl::StrCat(pairs_.before_value, " ", literal, " ", pairs_.after_value);
  }

  // The white space before the closer may be left out, unless the string's limits would count it.
  std::string Raw(const std::string& text, bool limited = false) {
    const std::string bare = Grammar::Literal(pairs_.text_closer);
    return absl::StrCat(pairs_.before_text, " ", text, " ",
                        limited ? pairs_.after_text : grammar_.AnyOf({pairs_.after_text, bare}));
  }

  std::string RawString(const Schema& schema) {
    return Raw(StringGrammar(grammar_, schema, {.closer = pairs_.text_closer, .wide = true}),
               schema.contains("minLength") || schema.contains("pattern"));
  }

  std::string Fixed(const Schema& value, Place place) {
    return value.is_string() && IsRaw(place) ? Raw(Grammar::Literal(value.get<std::string>()))
                                             : Placed(speller_.Fixed(value), place);
  }

  std::string OfType(const Schema& schema, const std::string& type) {
    if (type == "object") return absl::StrCat(R"("{" ws )", Object(schema, false), R"( ws "}")");
    if (type == "array") return absl::StrCat(R"("[" ws )", Elements(schema), R"( ws "]")");
    if (type == "string") return speller_.String(schema);
    if (type == "boolean") return grammar_.AnyOf({speller_.Fixed(true), speller_.Fixed(false)});
    if (type == "null") return speller_.Fixed(nullptr);
    return NumberGrammar(grammar_, schema, type == "integer", for_tool_);
  }

  std::string Member(const std::string& key, const Schema& value, bool paired) {
    if (paired) return absl::StrCat(pairs_.before_key, " ", key, " ", Value(value, Place::kInPair));
    return absl::StrCat(key, R"( ":" " "? )", Value(value));
  }

  // Any key that the object's schema does not list, and that its propertyNames allows.
  std::string UnlistedKey(const Schema& schema, bool paired) {
    std::set<std::string> listed;
    for (const auto& [name, property] : Field(schema, "properties").items()) listed.insert(name);
    const Schema names = resolver_.Flattened(schema.value("propertyNames", Schema(true)));
    if (!IsListed(names)) {
      return listed.empty() || !Constraints(names, "type").empty()
                 ? speller_.KeyOf(names, paired)
                 : speller_.OtherKey(listed, paired);
    }
    std::vector<std::string> keys;
    for (const Schema& name : resolver_.ListedValues(names)) {
      if (!listed.contains(name)) keys.push_back(speller_.Key(name, paired));
    }
    return keys.empty() ? "" : grammar_.AnyOf(keys);
  }

  std::string Object(const Schema& schema, bool paired) {
    Members members{.separator = paired ? pairs_.separator : std::string(kComma),
                    .least = CountOf(schema, "minProperties", 0),
                    .most = CountOf(schema, "maxProperties", kUnbounded)};
    size_t required = 0;
    for (const auto& [name, property] : resolver_.Properties(schema)) {
      members.listed.push_back(
          {Member(speller_.Key(name, paired), property, paired), IsRequired(schema, name)});
      if (members.listed.back().required) ++required;
    }
    std::vector<std::string> others;
    for (const auto& [pattern, value] : Field(schema, "patternProperties").items()) {
      if (value != false)
        others.push_back(Member(speller_.KeyOf({{"pattern", pattern}}, paired), value, paired));
    }
    const Schema extra = schema.value("additionalProperties", Schema(true));
    const bool asked = schema.contains("additionalProperties") || !schema.contains("properties");
    const bool is_map = asked && members.listed.empty() && others.empty();
    if (extra != false && (style_.unlisted_properties || is_map || (for_tool_ && asked) ||
                           (others.empty() && members.least > members.listed.size()))) {
      if (const std::string key = UnlistedKey(schema, paired); !key.empty())
        others.push_back(Member(key, extra, paired));
    }
    if (!others.empty()) members.other = grammar_.AnyOf(others);
    return for_tool_ && !style_.compact &&
                   (required <= kMaxTrackedMembers || style_.unlisted_properties)
               ? AnyOrder(grammar_, std::move(members), kTrackedProperties)
               : ListedOrder(grammar_, std::move(members));
  }

  // An array of distinct values from an enum. Empty if the array is of another kind.
  std::string Set(const Schema& items, uint64_t least, uint64_t most) {
    const Schema item = resolver_.Flattened(items);
    if (!IsListed(item)) return "";
    Members members{.separator = std::string(kComma), .least = least, .most = most};
    for (const Schema& value : resolver_.ListedValues(item))
      members.listed.push_back({speller_.Fixed(value)});
    return for_tool_ || members.listed.size() <= kMaxTrackedMembers
               ? AnyOrder(grammar_, std::move(members), kMaxTrackedMembers)
               : ListedOrder(grammar_, std::move(members));
  }

  std::string Elements(const Schema& schema) {
    const auto [prefix, rest] = ItemsOf(schema);
    const Schema items = rest.is_null() ? Schema(true) : rest;
    const uint64_t least = CountOf(schema, "minItems", 0);
    uint64_t most = CountOf(schema, "maxItems", kUnbounded);
    // A usual tuple has all its items, and no more unless the schema asks for them.
    if (items == false ||
        (!for_tool_ && !prefix.empty() && rest.is_null() && least <= prefix.size()))
      most = std::min<uint64_t>(most, prefix.size());
    if (least > most) Refuse("a \"minItems\" above the most items that fit");
    if (Field(schema, "uniqueItems") == true && prefix.empty() && most > 0) {
      if (std::string set = Set(items, least, most); !set.empty()) return set;
    }

    const uint64_t fixed = std::min<uint64_t>(prefix.size(), most);
    std::string all(Grammar::kNothing);
    if (most > fixed) {
      if (fixed == 0) return grammar_.List(Value(items), std::string(kComma), least, most);
      all = grammar_.Repeat(absl::StrCat(kComma, " ", Value(items)), least - std::min(least, fixed),
                            most == kUnbounded ? most : most - fixed);
    }
    for (uint64_t i = fixed; i-- > 0;) {
      all = grammar_.Repeat(absl::StrCat(i == 0 ? "" : kComma, " ", Value(prefix[i]), " ", all),
                            for_tool_ && i >= least ? 0 : 1, 1);
    }
    return all;
  }

  Grammar& grammar_;
  SchemaResolver resolver_;
  Speller speller_;
  const ArgumentStyle& style_;
  PairStyle pairs_;
  bool for_tool_;
  bool skipped_parts_ = false;
  std::map<std::string, std::string> rules_;  // Rule names by schema, so that recursion terminates.
  // The rules that lead to this one without any text between. To call one is left recursion.
  std::set<std::string> unconsumed_;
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
  return Guarded(what, [&] { return SchemaCompiler(grammar, schema, {}, false).Value(schema); });
}

absl::StatusOr<std::string> AddRegex(Grammar& grammar, std::string_view regex,
                                     std::string_view what) {
  return Guarded(what, [&] { return PatternGrammar(grammar, regex, {}); });
}

ArgumentGrammar AddArguments(Grammar& grammar, const OrderedJson& schema,
                             const ArgumentStyle& style) {
  SchemaCompiler compiler(grammar, schema, style, true);
  const absl::StatusOr<std::string> expression =
      Guarded("", [&] { return compiler.Value(schema, Place::kArguments); });
  return {expression.value_or(""), compiler.skipped_parts()};
}

}  // namespace drover
