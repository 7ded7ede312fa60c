#include "daemon/chat/jinja/value.h"

#include <algorithm>
#include <array>

#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/error.h"

namespace drover::jinja {

Value::Value(Text text) : data_(std::make_shared<const Text>(std::move(text))) {
  Budget::Allocate(sizeof(Text));
}

Value::Value(Items items, ListKind kind) : kind_(kind) {
  for (const Value& item : items) Hold(item);
  data_ = std::make_shared<const Items>(std::move(items));
}

Value::Value(Entries entries) {
  for (const auto& [key, value] : entries) {
    Hold(key);
    Hold(value);
  }
  data_ = std::make_shared<const Entries>(std::move(entries));
}

void Value::Hold(const Value& inner) {
  Budget::Allocate(sizeof(Value));
  depth_ = std::max(depth_, inner.depth_ + 1);
  if (depth_ > kMaxValueDepth) Fail("a value nests more than ", kMaxValueDepth, " deep");
}

Value Value::None() {
  Value value;
  value.data_.emplace<std::nullptr_t>();
  return value;
}

Value Value::Undefined(std::string_view name) {
  Value value;
  value.data_ = std::make_shared<const std::string>(name.substr(0, 60));
  return value;
}

Value Value::Callable(Function function, const Value& holds) {
  Value value;
  value.Hold(holds);
  value.data_ = std::make_shared<const Function>(std::move(function));
  return value;
}

Value Value::Namespace(Entries* entries) {
  Value value;
  value.data_ = entries;
  return value;
}

void Value::FailAs(std::string_view expected) const {
  if (is_undefined() && std::get<0>(data_)) Fail("'", *std::get<0>(data_), "' is undefined");
  Fail("expected ", expected, ", but got ", type_name());
}

int64_t Value::integer() const {
  if (!is_int()) FailAs("an integer");
  return is_bool() ? static_cast<int64_t>(std::get<bool>(data_)) : std::get<int64_t>(data_);
}

double Value::number() const {
  if (!is_number()) FailAs("a number");
  return is_float() ? std::get<double>(data_) : static_cast<double>(integer());
}

const Text& Value::text() const {
  if (!is_text()) FailAs("a string");
  return *std::get<Shared<Text>>(data_);
}

const Items& Value::items() const {
  if (!is_list()) FailAs("a list");
  return *std::get<Shared<Items>>(data_);
}

const Entries& Value::entries() const {
  if (!is_dict()) FailAs("a mapping");
  return *std::get<Shared<Entries>>(data_);
}

const Function& Value::function() const {
  if (!is_function()) FailAs("a function");
  return *std::get<Shared<Function>>(data_);
}

Entries& Value::attributes() const {
  if (!is_namespace()) FailAs("a namespace");
  return *std::get<Entries*>(data_);
}

bool Value::truth() const {
  if (is_number()) return number() != 0;
  if (is_text()) return !text().empty();
  if (is_list()) return kind_ == ListKind::kGenerator || !items().empty();
  if (is_dict()) return !entries().empty();
  return !is_undefined() && !is_none();
}

std::string_view Value::type_name() const {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"undefined", "none", "bool", "int", "float", "str", "list",
                                       "dict", "function", "namespace"});
  return kNames[data_.index()];
}

Value Arguments::Get(size_t index, std::string_view name, const Value& fallback) const {
  if (index < positional.size()) return positional[index];
  const Value* value = Lookup(named, name);
  return value != nullptr ? *value : fallback;
}

bool Equal(const Value& a, const Value& b) {
  Budget::Step();
  if (a.is_int() && b.is_int()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type_name() != b.type_name()) return false;
  if (a.is_text()) {
    Budget::Scan(std::min(a.text().size(), b.text().size()));
    return a.bytes() == b.bytes();
  }
  if (a.is_list()) {
    return a.list_kind() == b.list_kind() && std::ranges::equal(a.items(), b.items(), Equal);
  }
  if (a.is_dict()) {
    return a.entries().size() == b.entries().size() &&
           std::ranges::all_of(a.entries(), [&](const auto& entry) {
             const Value* other = Lookup(b.entries(), entry.first);
             return other != nullptr && Equal(entry.second, *other);
           });
  }
  if (a.is_namespace()) return &a.attributes() == &b.attributes();
  return !a.is_function() || &a.function() == &b.function();
}

bool Less(const Value& a, const Value& b) {
  Budget::Step();
  if (a.is_int() && b.is_int()) return a.integer() < b.integer();
  if (a.is_text()) {
    Budget::Scan(std::min(a.text().size(), b.text().size()));
    return a.bytes() < b.bytes();
  }
  if (a.is_list()) return std::ranges::lexicographical_compare(a.items(), b.items(), Less);
  return a.number() < b.number();
}

const Value* Lookup(const Entries& entries, const Value& key) {
  for (const auto& [name, value] : entries) {
    if (Equal(name, key)) return &value;
  }
  return nullptr;
}

const Value* Lookup(const Entries& entries, std::string_view key) {
  Budget::Scan(entries.size() * 4);
  for (const auto& [name, value] : entries) {
    if (name.is_text() && name.bytes() == key) return &value;
  }
  return nullptr;
}

void Store(Entries& entries, const Value& key, Value value) {
  for (auto& entry : entries) {
    if (Equal(entry.first, key)) {
      entry.second = std::move(value);
      return;
    }
  }
  entries.emplace_back(key, std::move(value));
}

}  // namespace drover::jinja
