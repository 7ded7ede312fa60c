#include "daemon/chat/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/builtins.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/format.h"
#include "daemon/chat/jinja/print.h"
#include "daemon/chat/jinja/strings.h"

namespace drover::jinja {
namespace {

int64_t IntegerArithmetic(std::string_view op, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflow = false;
  if (op == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == "**") {
    for (; b > 0 && !overflow; --b) {
      Budget::Step();
      overflow = __builtin_mul_overflow(result, a, &result);
    }
  } else if (b == -1) {
    return op == "%" ? 0 : IntegerArithmetic("-", 0, a);
  } else {
    // Python rounds a quotient down, not toward zero.
    const bool adjust = a % b != 0 && (a < 0) != (b < 0);
    result = op == "%" ? a % b + (adjust ? b : 0) : a / b - (adjust ? 1 : 0);
  }
  if (overflow) Fail("an integer does not fit in 64 bits");
  return result;
}

double FloatArithmetic(std::string_view op, double a, double b) {
  if (op == "+") return a + b;
  if (op == "-") return a - b;
  if (op == "*") return a * b;
  if (op == "/") return a / b;
  if (op == "**") return std::pow(a, b);
  if (op == "//") return std::floor(a / b);
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Value Repeat(const Value& sequence, int64_t times) {
  Text text;
  Items items;
  for (int64_t i = 0; i < times; ++i) {
    Budget::Step();
    if (sequence.is_text()) {
      text.Append(sequence.text());
    } else {
      Budget::Allocate(sequence.items().size() * sizeof(Value));
      items.insert(items.end(), sequence.items().begin(), sequence.items().end());
    }
  }
  return sequence.is_text() ? Value(std::move(text))
                            : Value(std::move(items), sequence.list_kind());
}

bool Contains(const Value& container, const Value& item) {
  if (container.is_text()) return Find(container.bytes(), item.bytes()) != std::string_view::npos;
  if (container.is_dict()) return Lookup(container.entries(), item) != nullptr;
  return !container.is_undefined() &&
         std::ranges::any_of(container.items(), [&](const Value& v) { return Equal(v, item); });
}

const Value* FindEntry(const Value& object, std::string_view name) {
  if (object.is_namespace()) return Lookup(object.attributes(), name);
  return object.is_dict() ? Lookup(object.entries(), name) : nullptr;
}

}  // namespace

Value Arithmetic(std::string_view op, const Value& a, const Value& b) {
  if (op == "~" || (op == "+" && a.is_text())) {
    Text text = Str(a);
    text.Append(op == "+" || b.is_text() ? b.text() : Str(b));
    return text;
  }
  if (op == "+" && a.is_list()) {
    Items items = a.items();
    items.insert(items.end(), b.items().begin(), b.items().end());
    return {std::move(items), a.list_kind()};
  }
  if (op == "*" && (a.is_text() || a.is_list())) return Repeat(a, b.integer());
  if (op == "*" && (b.is_text() || b.is_list())) return Repeat(b, a.integer());
  if (op == "%" && a.is_text()) return PercentFormat(a.text(), b);
  const double x = a.number();
  const double y = b.number();
  if (y == 0 && (op == "/" || op == "//" || op == "%")) Fail("division by zero");
  if (a.is_int() && b.is_int() && op != "/" && (op != "**" || y >= 0)) {
    return IntegerArithmetic(op, a.integer(), b.integer());
  }
  return FloatArithmetic(op, x, y);
}

bool Compare(std::string_view op, const Value& a, const Value& b) {
  if (op == "==" || op == "!=") return Equal(a, b) == (op == "==");
  if (op == "in" || op == "not in") return Contains(b, a) == (op == "in");
  return (op[0] == '<' ? Less(a, b) : Less(b, a)) || (op.size() == 2 && Equal(a, b));
}

Value GetAttribute(const Value& object, std::string_view name) {
  if (object.is_undefined()) object.FailAs("an object");
  if (Value method = BindMethod(object, name); method.is_function()) return method;
  const Value* entry = FindEntry(object, name);
  return entry != nullptr ? *entry : Value::Undefined(name);
}

Value GetItem(const Value& object, const Value& key) {
  if (object.is_undefined()) object.FailAs("an object");
  if (object.is_dict()) {
    if (const Value* entry = Lookup(object.entries(), key)) return *entry;
  }
  if (key.is_text()) return GetAttribute(object, key.bytes());
  if (key.is_int() && (object.is_list() || object.is_text())) {
    const int64_t size = Length(object);
    const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) {
      return object.is_list() ? object.items()[index] : Slice(object, index, index + 1, {});
    }
  }
  return Value::Undefined(absl::StrCat("item ", Str(key).bytes()));
}

Value Slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_text() && !object.is_list()) object.FailAs("a string or a list");
  const auto absent = [](const Value& bound) { return bound.is_undefined() || bound.is_none(); };
  const int64_t size = Length(object);
  const int64_t stride = absent(step) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) Fail("a slice's step is zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = size + low;
  const auto place = [&](const Value& bound, int64_t fallback) {
    if (absent(bound)) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), low, high);
  };
  const int64_t first = place(start, stride > 0 ? low : high);
  const int64_t last = place(stop, stride > 0 ? high : low);
  if (object.is_text() && stride == 1) {
    const auto offset = [&](int64_t index) -> size_t {
      size_t at = 0;
      for (; at < object.text().size(); ++at) {
        if ((object.bytes()[at] & 0xC0) != 0x80 && index-- == 0) break;
      }
      return at;
    };
    return object.text().Slice(offset(first), offset(last));
  }
  const Items all = Iterate(object);
  Items items;
  for (int64_t i = first; stride > 0 ? i < last : i > last; i += stride) {
    if (i < std::ssize(all)) items.push_back(all[i]);
  }
  return object.is_text() ? Value(Join(items, {})) : Value(std::move(items), object.list_kind());
}

Items Iterate(const Value& value) {
  if (value.is_undefined()) return {};
  if (value.is_text()) return Chars(value.text());
  Items items;
  if (value.is_dict()) {
    for (const auto& entry : value.entries()) items.push_back(entry.first);
  } else {
    items = value.items();
  }
  Budget::Scan(items.size() * 8);
  return items;
}

int64_t Length(const Value& value) {
  if (value.is_undefined()) return 0;
  if (value.is_text()) return static_cast<int64_t>(CountChars(value.bytes()));
  return value.is_dict() ? std::ssize(value.entries()) : std::ssize(value.items());
}

Items Pairs(const Value& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.entries()) {
    pairs.emplace_back(Items{key, value}, ListKind::kTuple);
  }
  return pairs;
}

int64_t Truncate(const Value& number) {
  if (number.is_int()) return number.integer();
  if (std::isnan(number.number()) || std::abs(number.number()) >= 0x1p63) {
    Fail("an integer does not fit in 64 bits");
  }
  return static_cast<int64_t>(number.number());
}

}  // namespace drover::jinja
