// Jinja's global functions, and those that `transformers` adds.
#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/builtins.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/operators.h"
#include "daemon/chat/jinja/print.h"

namespace drover::jinja {
namespace {

Value RangeOf(const Arguments& a) {
  constexpr size_t kMaxRange = 100'000;  // As in Jinja's sandbox.
  const bool from_zero = a.positional.size() < 2;
  const int64_t stop = a.Get(from_zero ? 0 : 1, "").integer();
  const int64_t step = a.Get(2, "", int64_t{1}).integer();
  Items numbers;
  for (int64_t i = from_zero ? 0 : a.Get(0, "").integer(); step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == kMaxRange) Fail("a range has more than ", kMaxRange, " items");
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return numbers;
}

Entries EntriesOf(const Arguments& a) {
  Entries entries;
  const Value first = a.Get(0, "");
  for (const Value& pair : first.is_dict() ? Pairs(first) : Iterate(first)) {
    Store(entries, GetItem(pair, int64_t{0}), GetItem(pair, int64_t{1}));
  }
  for (const auto& [name, value] : a.named) Store(entries, name, value);
  return entries;
}

[[noreturn]] Value RaiseException(const Arguments& a) {
  Error error(Str(a.Get(0, "message")).bytes());
  error.raised = true;
  throw Error(error);
}

Value Joiner(const Arguments& a) {
  const Value separator = a.Get(0, "sep", ", ");
  return Value::Callable(
      [separator, used = false](const Arguments&) mutable {
        return std::exchange(used, true) ? separator : "";
      },
      separator);
}

}  // namespace

Entries Globals(std::deque<Entries>& namespaces, absl::Time now) {
  const auto make_namespace = [&namespaces](const Arguments& a) {
    const Entries& entries = namespaces.emplace_back(EntriesOf(a));
    Budget::Allocate((1 + entries.size()) * sizeof(entries[0]));
    return Value::Namespace(&namespaces.back());
  };
  const auto strftime_now = [now](const Arguments& a) -> Value {
    const Value format = a.Get(0, "format");
    if (format.text().size() > 1000) Fail("a time format is over 1000 bytes");
    return Text(absl::FormatTime(format.bytes(), now, absl::LocalTimeZone()),
                format.text().AnyUntrusted(0, format.text().size()));
  };
  return {{"dict", Value::Callable([](const Arguments& a) { return Value(EntriesOf(a)); })},
          {"joiner", Value::Callable(Joiner)},
          {"namespace", Value::Callable(make_namespace)},
          {"raise_exception", Value::Callable(RaiseException)},
          {"range", Value::Callable(RangeOf)},
          {"strftime_now", Value::Callable(strftime_now)}};
}

}  // namespace drover::jinja
