// Jinja's filters on single values, and the tojson of `transformers`.
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "daemon/chat/jinja/builtins.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/format.h"
#include "daemon/chat/jinja/operators.h"
#include "daemon/chat/jinja/print.h"
#include "daemon/chat/jinja/strings.h"
#include "lib/text/utf8.h"

namespace drover::jinja {
namespace {

using V = const Value&;
using A = const Arguments&;

Value StrMethod(std::string_view name, V value, A a) {
  return BindMethod(Str(value), name).function()(a);
}

Text Indentation(V width) {
  return width.is_text() ? width.text() : Arithmetic("*", " ", width).text();
}

Value DefaultFilter(V value, A a) {
  const bool missing = value.is_undefined() || (a.Get(1, "boolean").truth() && !value.truth());
  return missing ? a.Get(0, "default_value", "") : value;
}

Value EscapeFilter(V value, A /*arguments*/) {
  return MapChars(Str(value), [](char32_t code, std::string& out) {
    static const std::map<char32_t, std::string_view> entities = {
        {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&#34;"}, {'\'', "&#39;"}};
    if (!entities.contains(code)) return AppendUtf8(code, out);
    out += entities.at(code);
  });
}

Value FloatFilter(V value, A a) {
  if (value.is_number() || value.is_undefined()) return value.number();
  double number = 0;
  return value.is_text() && absl::SimpleAtod(value.bytes(), &number) ? number
                                                                     : a.Get(0, "default", 0.0);
}

Value IntFilter(V value, A a) {
  if (value.is_int()) return value.integer();
  if (int64_t number = 0; value.is_text() && (a.Get(1, "base", int64_t{10}).integer() == 16
                                                  ? absl::SimpleHexAtoi(value.bytes(), &number)
                                                  : absl::SimpleAtoi(value.bytes(), &number))) {
    return number;
  }
  const Value real = FloatFilter(value, {.positional = {Value::None()}});
  return real.is_float() && std::isfinite(real.number()) ? Truncate(real)
                                                         : a.Get(0, "default", int64_t{0});
}

Value FormatFilter(V value, A a) {
  return PercentFormat(Str(value),
                       a.named.empty() ? Value(a.positional, ListKind::kTuple) : a.named);
}

Value IndentFilter(V value, A a) {
  const Text indent = Indentation(a.Get(0, "width", int64_t{4}));
  Text out;
  const Items lines = SplitLines(Arithmetic("+", value.text(), "\n").text(), false);
  for (V line : lines) {
    const bool first = &line == lines.data();
    if (!first) out.Append("\n");
    if (first ? a.Get(1, "first").truth() : line.truth() || a.Get(2, "blank").truth())
      out.Append(indent);
    out.Append(line.text());
  }
  return out;
}

Value RoundFilter(V value, A a) {
  const int64_t precision = a.Get(0, "precision", int64_t{0}).integer();
  if (precision < -300 || precision > 300) Fail("the precision is out of range");
  const double scale = std::pow(10.0, static_cast<double>(precision));
  const Value method = a.Get(1, "method", "common");
  if (method.bytes() == "ceil") return std::ceil(value.number() * scale) / scale;
  if (method.bytes() == "floor") return std::floor(value.number() * scale) / scale;
  // Round in decimal, as Python does. Scaling first could push a value across the halfway point.
  double rounded = 0;
  if (precision < 0 ||
      !absl::SimpleAtod(absl::StrFormat("%.*f", precision, value.number()), &rounded)) {
    rounded = std::nearbyint(value.number() * scale) / scale;
  }
  return value.is_int() ? Value(Truncate(rounded)) : rounded;
}

Value ToJsonFilter(V value, A a) {
  JsonStyle style{.ensure_ascii = a.Get(0, "ensure_ascii").truth(),
                  .sort_keys = a.Get(3, "sort_keys").truth()};
  if (const Value indent = a.Get(1, "indent", Value::None()); !indent.is_none()) {
    style.indent = Indentation(indent);
    style.item_separator = Text(",");
  }
  if (const Value separators = a.Get(2, "separators"); separators.truth()) {
    style.item_separator = GetItem(separators, int64_t{0}).text();
    style.key_separator = GetItem(separators, int64_t{1}).text();
  }
  return ToJson(value, style);
}

Value TruncateFilter(V value, A a) {
  const Value length = a.Get(0, "length", int64_t{255});
  const Value end = a.Get(2, "end", "...");
  if (Length(value) <= Arithmetic("+", length, a.Get(3, "leeway", int64_t{5})).integer())
    return value;
  Value kept = Slice(value, {}, Arithmetic("-", length, Length(end)), {});
  if (!a.Get(1, "killwords").truth()) kept = Split(kept.text(), " ", 1, true)[0];
  return Arithmetic("+", kept, end);
}

Value WordCountFilter(V value, A /*arguments*/) {
  const Text words = MapChars(Str(value), [](char32_t c, std::string& out) {
    out += IsLetter(c) || c == '_' || (c >= '0' && c <= '9') ? 'w' : ' ';
  });
  return std::ssize(Split(words, {}, -1, false));
}

const BuiltinTable& ValueFilters() {
  static const BuiltinTable table = {
      {"abs", [](V v, A) { return Arithmetic("*", v, int64_t{v.number() < 0 ? -1 : 1}); }},
      {"attr",
       [](V v, A a) {
         return v.is_dict() ? BindMethod(v, a.Get(0, "name").bytes())
                            : GetAttribute(v, a.Get(0, "name").bytes());
       }},
      {"capitalize", [](V v, A a) { return StrMethod("capitalize", v, a); }},
      {"center",
       [](V v, A a) -> Value {
         return Pad(Str(v), a.Get(0, "width", int64_t{80}).integer(), '^', Text(" "));
       }},
      {"d", DefaultFilter},
      {"default", DefaultFilter},
      {"e", EscapeFilter},
      {"escape", EscapeFilter},
      {"float", FloatFilter},
      {"forceescape", EscapeFilter},
      {"format", FormatFilter},
      {"indent", IndentFilter},
      {"int", IntFilter},
      {"lower", [](V v, A) -> Value { return Lower(Str(v)); }},
      {"replace",
       [](V v, A a) -> Value {
         const Value count = a.Get(2, "count");
         return Replace(Str(v), Str(a.Get(0, "old")), Str(a.Get(1, "new")),
                        count.is_int() ? count.integer() : -1);
       }},
      {"round", RoundFilter},
      {"safe", [](V v, A) -> Value { return Str(v); }},
      {"string", [](V v, A) -> Value { return Str(v); }},
      {"title",
       [](V v, A) -> Value {
         return Capitalize(Str(v), [](char32_t c) {
           return IsSpace(c) || (c < 128 && absl::StrContains("-({[<", static_cast<char>(c)));
         });
       }},
      {"tojson", ToJsonFilter},
      {"trim", [](V v, A a) -> Value { return Strip(Str(v), a.Get(0, "chars"), true, true); }},
      {"truncate", TruncateFilter},
      {"upper", [](V v, A) -> Value { return Upper(Str(v)); }},
      {"wordcount", WordCountFilter},
  };
  return table;
}

}  // namespace

Value ApplyFilter(std::string_view name, const Value& value, const Arguments& arguments) {
  for (const BuiltinTable* table : {&ValueFilters(), &ListFilters()}) {
    if (const auto found = table->find(name); found != table->end()) {
      return found->second(value, arguments);
    }
  }
  Fail("there is no filter named '", name, "'");
}

}  // namespace drover::jinja
