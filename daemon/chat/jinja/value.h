// The values in a template, which behave like Python's. All are immutable, except namespaces.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "daemon/chat/jinja/text.h"

namespace drover::jinja {

class Value;
struct Arguments;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  // In order of insertion.
using Function = std::function<Value(const Arguments&)>;

// The Python type that a list stands for. A generator is truthy even when it is empty.
enum class ListKind { kList, kTuple, kGenerator };

class Value {
 public:
  Value() = default;  // Undefined.
  // NOLINTBEGIN(google-explicit-constructor): these are the values themselves.
  Value(bool value) : data_(value) {}
  Value(int64_t value) : data_(value) {}
  Value(double value) : data_(value) {}
  Value(Text text);
  Value(const char* text) : Value(Text(text)) {}
  Value(Items items, ListKind kind = ListKind::kList);
  Value(Entries entries);
  // NOLINTEND(google-explicit-constructor)

  static Value None();
  // `name` identifies the value in error messages.
  static Value Undefined(std::string_view name);
  // `holds` is a value that the function keeps alive.
  static Value Callable(Function function, const Value& holds);
  static Value Callable(Function function) { return Callable(std::move(function), Value()); }
  // The interpreter owns `entries`, so a namespace that contains itself does not leak.
  static Value Namespace(Entries* entries);

  bool is_undefined() const { return data_.index() == 0; }
  bool is_none() const { return std::holds_alternative<std::nullptr_t>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_int() const { return is_bool() || std::holds_alternative<int64_t>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  bool is_number() const { return is_int() || is_float(); }
  bool is_text() const { return std::holds_alternative<Shared<Text>>(data_); }
  bool is_list() const { return std::holds_alternative<Shared<Items>>(data_); }
  bool is_dict() const { return std::holds_alternative<Shared<Entries>>(data_); }
  bool is_function() const { return std::holds_alternative<Shared<Function>>(data_); }
  bool is_namespace() const { return std::holds_alternative<Entries*>(data_); }

  // Each throws Error if the value has another type.
  int64_t integer() const;
  double number() const;
  const Text& text() const;
  const std::string& bytes() const { return text().bytes(); }
  const Items& items() const;
  const Entries& entries() const;
  const Function& function() const;
  Entries& attributes() const;

  ListKind list_kind() const { return kind_; }
  bool truth() const;
  std::string_view type_name() const;

  // Throws Error: this value is not `expected`.
  [[noreturn]] void FailAs(std::string_view expected) const;

 private:
  template <typename T>
  using Shared = std::shared_ptr<const T>;

  void Hold(const Value& inner);

  std::variant<Shared<std::string>, std::nullptr_t, bool, int64_t, double, Shared<Text>,
               Shared<Items>, Shared<Entries>, Shared<Function>, Entries*>
      data_;
  ListKind kind_ = ListKind::kList;
  int depth_ = 0;
};

// The arguments of a call.
struct Arguments {
  Items positional;
  Entries named;

  // The argument at `index` or called `name`, else `fallback`.
  Value Get(size_t index, std::string_view name, const Value& fallback = {}) const;
  Value Named(std::string_view name, const Value& fallback = {}) const {
    return Get(SIZE_MAX, name, fallback);
  }
};

bool Equal(const Value& a, const Value& b);
bool Less(const Value& a, const Value& b);

const Value* Lookup(const Entries& entries, const Value& key);
const Value* Lookup(const Entries& entries, std::string_view key);
void Store(Entries& entries, const Value& key, Value value);

}  // namespace drover::jinja
