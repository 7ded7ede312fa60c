#include "daemon/chat/jinja/format.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/operators.h"
#include "daemon/chat/jinja/print.h"
#include "daemon/chat/jinja/strings.h"

namespace drover::jinja {
namespace {

struct FieldStyle {
  char align = 0;
  char fill = ' ';
  bool plus = false;
  int width = 0;
  int precision = -1;
  char type = 's';
};

int TakeNumber(std::string_view& spec) {
  int number = 0;
  for (; !spec.empty() && absl::ascii_isdigit(spec[0]); spec.remove_prefix(1)) {
    number = number * 10 + (spec[0] - '0');
    if (number > 1000) Fail("a width or precision is over 1000");
  }
  return number;
}

// Parses the part common to `%` and format(): sign, zero padding, width, precision and type.
void TakeStyle(std::string_view& spec, FieldStyle& style) {
  style.plus = absl::ConsumePrefix(&spec, "+");
  if (absl::ConsumePrefix(&spec, "0")) style.fill = '0';
  style.width = TakeNumber(spec);
  if (absl::ConsumePrefix(&spec, ".")) style.precision = TakeNumber(spec);
  style.type = spec.empty() ? '\0' : spec[0];
  if (!spec.empty()) spec.remove_prefix(1);
}

Text FormatField(const Value& value, const FieldStyle& style) {
  Text text;
  if (style.type == 's' || style.type == 'r' || style.type == '\0') {
    text = style.type == 'r' ? Repr(value) : Str(value);
    if (style.precision >= 0) text = Slice(text, {}, int64_t{style.precision}, {}).text();
  } else {
    const std::string flags = absl::StrCat("%", style.plus ? "+" : "",
                                           style.fill == '0' ? absl::StrCat(0, style.width) : "");
    std::array<char, 1400> digits{};
    if (absl::StrContains("eEfFgG", style.type)) {
      std::snprintf(digits.data(), digits.size(), (flags + ".*" + style.type).c_str(),
                    style.precision, value.number());
    } else if (absl::StrContains("dixXo", style.type)) {
      std::snprintf(digits.data(), digits.size(), (flags + 'j' + style.type).c_str(),
                    static_cast<intmax_t>(Truncate(value)));
    } else {
      Fail("unsupported format type '", std::string(1, style.type), "'");
    }
    text = Text(digits.data());
  }
  const char align = style.align != 0 ? style.align : value.is_number() ? '>' : '<';
  return Pad(text, style.width, align, Text(std::string(1, style.fill)));
}

Text BraceField(std::string_view field, const Arguments& arguments, size_t& next) {
  const std::string_view name = field.substr(0, field.find_first_of("!:"));
  std::string_view spec = field.substr(name.size());
  size_t index = 0;
  if (name.empty()) {
    index = next++;
  } else if (!absl::SimpleAtoi(name, &index)) {
    index = SIZE_MAX;
  }
  Value value = arguments.Get(index, name);
  if (absl::ConsumePrefix(&spec, "!r")) value = Repr(value);
  absl::ConsumePrefix(&spec, "!s");
  absl::ConsumePrefix(&spec, ":");
  FieldStyle style;
  if (const size_t align = spec.find_first_of("<>^"); align <= 1) {
    if (align == 1) style.fill = spec[0];
    style.align = spec[align];
    spec.remove_prefix(align + 1);
  }
  TakeStyle(spec, style);
  if (!spec.empty()) Fail("unsupported format field {", field, "}");
  return FormatField(value, style);
}

}  // namespace

Text PercentFormat(const Text& format, const Value& values) {
  const bool tuple = values.is_list() && values.list_kind() == ListKind::kTuple;
  const Items items = tuple ? values.items() : Items{values};
  const std::string_view bytes = format.bytes();
  Text out;
  size_t next = 0;
  for (size_t at = 0; at < bytes.size();) {
    const size_t percent = std::min(bytes.find('%', at), bytes.size());
    out.Append(format, at, percent);
    if (percent == bytes.size()) break;
    std::string_view spec = bytes.substr(percent + 1);
    if (absl::ConsumePrefix(&spec, "%")) {
      out.Append(format, percent, percent + 1);
    } else {
      const Value* value = nullptr;
      if (const size_t close = spec.starts_with('(') ? spec.find(')') : 0;
          close > 0 && close < spec.size()) {
        value = Lookup(values.entries(), spec.substr(1, close - 1));
        spec.remove_prefix(close + 1);
      } else if (next < items.size()) {
        value = &items[next++];
      }
      if (value == nullptr) Fail("too few values for the format string");
      FieldStyle style{.align = absl::ConsumePrefix(&spec, "-") ? '<' : '>'};
      TakeStyle(spec, style);
      out.Append(FormatField(*value, style));
    }
    at = bytes.size() - spec.size();
  }
  if (next < items.size() && !values.is_dict()) Fail("too many values for the format string");
  return out;
}

Text BraceFormat(const Text& format, const Arguments& arguments) {
  const std::string_view bytes = format.bytes();
  Text out;
  size_t next = 0;
  for (size_t at = 0; at < bytes.size();) {
    const size_t brace = std::min(bytes.find_first_of("{}", at), bytes.size());
    out.Append(format, at, brace);
    if (brace == bytes.size()) break;
    if (brace + 1 < bytes.size() && bytes[brace + 1] == bytes[brace]) {
      out.Append(format, brace, brace + 1);
      at = brace + 2;
      continue;
    }
    const size_t close = bytes.find('}', brace);
    if (close == brace || close == std::string_view::npos) Fail("a lone brace in a format string");
    out.Append(BraceField(bytes.substr(brace + 1, close - brace - 1), arguments, next));
    at = close + 1;
  }
  return out;
}

}  // namespace drover::jinja
