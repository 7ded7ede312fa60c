// The names that a template can use without defining them.
#pragma once

#include <deque>
#include <map>
#include <string_view>

#include "absl/time/time.h"
#include "daemon/chat/jinja/value.h"

namespace drover::jinja {

// A filter or a method: the value that it applies to, and its arguments.
using Builtin = Value (*)(const Value&, const Arguments&);
using BuiltinTable = std::map<std::string_view, Builtin>;

Value ApplyFilter(std::string_view name, const Value& value, const Arguments& arguments);
bool ApplyTest(std::string_view name, const Value& value, const Arguments& arguments);

// The filters on sequences, for ApplyFilter.
const BuiltinTable& ListFilters();

// The method as a function, or undefined if the object has none of that name.
Value BindMethod(const Value& object, std::string_view name);

// range(), namespace() and the like. New namespaces go into `namespaces`.
Entries Globals(std::deque<Entries>& namespaces, absl::Time now);

}  // namespace drover::jinja
