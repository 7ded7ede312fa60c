#include "daemon/chat/grammar/validator.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "absl/strings/str_cat.h"
#include "daemon/chat/grammar/formats.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

constexpr int kMaxCheckDepth = 300;
constexpr size_t kMaxCheckWork = 2'000'000;

// It holds every 64-bit integer exactly, on x86-64 and on arm64.
using WideFloat = long double;  // NOLINT(google-runtime-float)

std::string Breaks(std::string_view keyword) { return absl::StrCat(" breaks \"", keyword, "\""); }

// Checks the keywords "min" + `what` and "max" + `what`.
std::string CheckCount(size_t count, const Schema& schema, const std::string& what) {
  const Schema& least = Field(schema, "min" + what);
  const Schema& most = Field(schema, "max" + what);
  if (least.is_number() && least > count) return Breaks("min" + what);
  return most.is_number() && most < count ? Breaks("max" + what) : "";
}

bool IsMultiple(const OrderedJson& value, const Schema& step) {
  const auto number = value.get<WideFloat>();
  if (step.is_number_integer()) return std::fmod(number, step.get<WideFloat>()) == 0;
  const WideFloat ratio = number / step.get<double>();
  return std::abs(ratio - std::round(ratio)) <= 1e-14 * std::abs(ratio);
}

std::string CheckNumber(const OrderedJson& value, const Schema& schema) {
  for (const auto& [inclusive, exclusive, inward] :
       {std::tuple("minimum", "exclusiveMinimum", 1), {"maximum", "exclusiveMaximum", -1}}) {
    for (const char* keyword : {inclusive, exclusive}) {
      const Schema& bound = Field(schema, keyword);
      if (!bound.is_number()) continue;
      const WideFloat room = (value.get<WideFloat>() - bound.get<WideFloat>()) * inward;
      if (room < 0 || (room == 0 && (keyword == exclusive || Field(schema, exclusive) == true)))
        return Breaks(keyword);
    }
  }
  const Schema& step = Field(schema, "multipleOf");
  return step.is_number() && step > 0 && !IsMultiple(value, step) ? Breaks("multipleOf") : "";
}

bool HasAll(const OrderedJson& object, const Schema& names) {
  return !names.is_array() || std::all_of(names.begin(), names.end(), [&](const Schema& name) {
    return !name.is_string() || object.contains(name);
  });
}

}  // namespace

std::string Validator::Problem(const OrderedJson& value, const Schema& schema) {
  const std::string problem = Check(value, schema);
  if (!Spend(0)) return "it takes too much work to check";
  return problem.starts_with(' ') ? "it" + problem : problem;
}

bool Validator::Spend(size_t work) {
  work_ += work;
  return work_ <= kMaxCheckWork;
}

// The order of keys does not count.
bool Validator::SameValue(const OrderedJson& a, const OrderedJson& b) {
  if (!a.is_structured() || a.type() != b.type()) return a == b;
  if (a.size() != b.size() || !Spend(a.size() * (1 + (a.is_object() ? a.size() / 64 : 0))))
    return false;
  if (a.is_array()) return std::ranges::equal(a, b, std::bind_front(&Validator::SameValue, this));
  for (const auto& [key, value] : a.items()) {
    if (!b.contains(key) || !SameValue(value, b[key])) return false;
  }
  return true;
}

bool Validator::Finds(const std::string& pattern, const std::string& text) {
  const Regex& regex = regexes_.try_emplace(pattern, pattern).first->second;
  if (!Spend(10) || !regex.ok()) return true;
  const std::optional<bool> found = regex.Search(text, regex_steps_);
  if (!found) Spend(kMaxCheckWork);
  return found.value_or(false);
}

std::string Validator::Check(const OrderedJson& value, const Schema& schema) {
  if (schema == false) return " is not allowed";
  if (!schema.is_object() || (value.is_null() && Field(schema, "nullable") == true)) return "";
  const Schema& listed = Field(schema, "enum");
  if (!Spend(depth_ > kMaxCheckDepth
                 ? kMaxCheckWork
                 : 1 + schema.size() + listed.size() / 64 + Field(schema, "type").size()))
    return " is too deep";
  const std::vector<std::string> types = NamedTypes(schema);
  if (!types.empty() && !HasType(value, types)) return Breaks("type");
  if (schema.contains("const") && !SameValue(value, schema["const"])) return Breaks("const");
  if (listed.is_array() && std::none_of(listed.begin(), listed.end(),
                                        [&](const Schema& one) { return SameValue(value, one); }))
    return Breaks("enum");
  ++depth_;
  std::string problem = value.is_object()   ? CheckObject(value, schema)
                        : value.is_array()  ? CheckArray(value, schema)
                        : value.is_number() ? CheckNumber(value, schema)
                        : value.is_string()
                            ? CheckString(value.get_ref<const std::string&>(), schema)
                            : "";
  if (problem.empty()) problem = CheckCombinations(value, schema);
  --depth_;
  return problem;
}

std::string Validator::CheckCombinations(const OrderedJson& value, const Schema& schema) {
  std::vector<const Schema*> all;
  if (const Schema* target = Referenced(root_, schema)) all.push_back(target);
  for (const Schema& part : Field(schema, "allOf")) all.push_back(&part);
  if (schema.contains("if"))
    all.push_back(&Field(schema, Fits(value, schema["if"]) ? "then" : "else"));
  for (const Schema* part : all) {
    if (std::string problem = Check(value, *part); !problem.empty()) return problem;
  }
  const auto fits = [&](const Schema& branch) { return Fits(value, branch); };
  const Schema& any = Field(schema, "anyOf");
  if (any.is_array() && std::none_of(any.begin(), any.end(), fits)) return Breaks("anyOf");
  const Schema& one = Field(schema, "oneOf");
  if (one.is_array() && std::count_if(one.begin(), one.end(), fits) != 1) return Breaks("oneOf");
  const Schema& banned = Field(schema, "not");
  return (banned.is_object() || banned.is_boolean()) && fits(banned) ? Breaks("not") : "";
}

std::string Validator::CheckObject(const OrderedJson& value, const Schema& schema) {
  Spend(Field(schema, "required").size() * (1 + value.size() / 64));
  if (!HasAll(value, Field(schema, "required"))) return Breaks("required");
  for (const auto& [name, member] : value.items()) {
    if (!Spend(1) || !Fits(name, Field(schema, "propertyNames"))) return Breaks("propertyNames");
    for (const char* keyword : {"dependentRequired", "dependentSchemas", "dependencies"}) {
      const Schema& needs = Field(Field(schema, keyword), name);
      if (!HasAll(value, needs) || !Fits(value, needs)) return Breaks(keyword);
    }
    if (const std::string problem = CheckProperty(name, member, schema); !problem.empty())
      return absl::StrCat("/", Printable(name, 64), problem);
  }
  return CheckCount(value.size(), schema, "Properties");
}

std::string Validator::CheckProperty(const std::string& name, const OrderedJson& value,
                                     const Schema& schema) {
  const Schema& properties = Field(schema, "properties");
  Spend(1 + properties.size() / 64);
  bool known = properties.contains(name);
  for (const auto& [pattern, part] : Field(schema, "patternProperties").items()) {
    if (!Finds(pattern, name)) continue;
    known = true;
    if (std::string problem = Check(value, part); !problem.empty()) return problem;
  }
  return Check(value, known ? Field(properties, name) : Field(schema, "additionalProperties"));
}

std::string Validator::CheckArray(const OrderedJson& value, const Schema& schema) {
  const auto [prefix, rest] = ItemsOf(schema);
  for (size_t i = 0; i < value.size() && Spend(1); ++i) {
    const std::string problem = Check(value[i], i < prefix.size() ? prefix[i] : rest);
    if (!problem.empty()) return absl::StrCat("/", i, problem);
  }
  if (Field(schema, "uniqueItems") == true && Spend(8 * value.size()) &&
      std::set<nlohmann::json>(value.begin(), value.end()).size() < value.size())
    return Breaks("uniqueItems");
  if (schema.contains("contains")) {
    const size_t count = std::count_if(value.begin(), value.end(), [&](const OrderedJson& item) {
      return Fits(item, schema["contains"]);
    });
    if ((count == 0 && !schema.contains("minContains")) ||
        !CheckCount(count, schema, "Contains").empty())
      return Breaks("contains");
  }
  return CheckCount(value.size(), schema, "Items");
}

std::string Validator::CheckString(const std::string& text, const Schema& schema) {
  // Beside a pattern, a format only names what the pattern describes.
  if (const Schema& pattern = Field(schema, "pattern"); pattern.is_string()) {
    if (!Finds(pattern, text)) return Breaks("pattern");
  } else if (const FormatPatterns* format = FormatOf(schema);
             format != nullptr && !Finds(format->wide, text)) {
    return Breaks("format");
  }
  Spend(text.size() / 64);
  return CheckCount(CountChars(text), schema, "Length");
}

}  // namespace drover
