// Jinja's tests: what follows `is`.
#include "daemon/chat/jinja/builtins.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/operators.h"
#include "daemon/chat/jinja/print.h"

namespace drover::jinja {
namespace {

using V = const Value&;

bool IsIterable(V v) { return v.is_text() || v.is_list() || v.is_dict() || v.is_undefined(); }
bool Leaves(V v, V divisor, int64_t rest) { return Equal(Arithmetic("%", v, divisor), rest); }
bool StrIs(V v, std::string_view method) {
  return BindMethod(Str(v), method).function()({}).truth();
}

}  // namespace

bool ApplyTest(std::string_view name, const Value& value, const Arguments& arguments) {
  static const std::map<std::string_view, bool (*)(V)> unary = {
      {"boolean", [](V v) { return v.is_bool(); }},
      {"callable", [](V v) { return v.is_function() || v.is_undefined(); }},
      {"defined", [](V v) { return !v.is_undefined(); }},
      {"even", [](V v) { return Leaves(v, int64_t{2}, 0); }},
      {"false", [](V v) { return v.is_bool() && !v.truth(); }},
      {"float", [](V v) { return v.is_float(); }},
      {"integer", [](V v) { return v.is_int() && !v.is_bool(); }},
      {"iterable", IsIterable},
      {"lower", [](V v) { return StrIs(v, "islower"); }},
      {"mapping", [](V v) { return v.is_dict(); }},
      {"none", [](V v) { return v.is_none(); }},
      {"number", [](V v) { return v.is_number(); }},
      {"odd", [](V v) { return Leaves(v, int64_t{2}, 1); }},
      {"sequence", [](V v) { return IsIterable(v) && v.list_kind() != ListKind::kGenerator; }},
      {"string", [](V v) { return v.is_text(); }},
      {"true", [](V v) { return v.is_bool() && v.truth(); }},
      {"undefined", [](V v) { return v.is_undefined(); }},
      {"upper", [](V v) { return StrIs(v, "isupper"); }},
  };
  static const std::map<std::string_view, std::string_view> comparisons = {
      {"==", "=="},         {"eq", "=="}, {"equalto", "=="}, {"!=", "!="},
      {"ne", "!="},         {"<", "<"},   {"lt", "<"},       {"lessthan", "<"},
      {"<=", "<="},         {"le", "<="}, {">", ">"},        {"gt", ">"},
      {"greaterthan", ">"}, {">=", ">="}, {"ge", ">="},      {"in", "in"}};

  if (const auto test = unary.find(name); test != unary.end()) return test->second(value);
  const Value other = arguments.Get(0, "");
  if (comparisons.contains(name)) return Compare(comparisons.at(name), value, other);
  if (name == "divisibleby") return Leaves(value, other, 0);
  if (name == "sameas") return value.type_name() == other.type_name() && Equal(value, other);
  Fail("there is no test named '", name, "'");
}

}  // namespace drover::jinja
