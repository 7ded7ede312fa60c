// Python's operators, with Jinja's rules for undefined values.
#pragma once

#include <string_view>

#include "daemon/chat/jinja/value.h"

namespace drover::jinja {

// One of + - * / // % ** ~.
Value Arithmetic(std::string_view op, const Value& a, const Value& b);
// One of == != < <= > >= "in" "not in".
bool Compare(std::string_view op, const Value& a, const Value& b);

// `object.name` prefers a method to an entry, and `object[key]` an entry to a method.
Value GetAttribute(const Value& object, std::string_view name);
Value GetItem(const Value& object, const Value& key);
// Each bound is an integer, or none or undefined.
Value Slice(const Value& object, const Value& start, const Value& stop, const Value& step);

// The items that a for loop over the value would visit.
Items Iterate(const Value& value);
int64_t Length(const Value& value);
// A dict's entries, as tuples.
Items Pairs(const Value& dict);
// A number without its fraction.
int64_t Truncate(const Value& number);

}  // namespace drover::jinja
