// Jinja's filters on sequences and mappings.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/builtins.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/operators.h"
#include "daemon/chat/jinja/print.h"
#include "daemon/chat/jinja/strings.h"

namespace drover::jinja {
namespace {

using V = const Value&;
using A = const Arguments&;

// Follows a path such as "function.name" or "0". No path gives the item itself.
Value Follow(Value item, V path) {
  if (path.is_undefined() || path.is_none()) return item;
  if (!path.is_text()) return GetItem(item, path);
  for (const std::string_view part : absl::StrSplit(path.bytes(), '.')) {
    int64_t index = 0;
    item = GetItem(item, absl::SimpleAtoi(part, &index) ? Value(index) : Text(part));
  }
  return item;
}

// Returns a (sort key, item) pair for each item.
Entries Keyed(V sequence, V path, V case_sensitive) {
  Entries keyed;
  for (V item : Iterate(sequence)) {
    const Value key = Follow(item, path);
    keyed.emplace_back(key.is_text() && !case_sensitive.truth() ? Lower(key.text()) : key, item);
  }
  return keyed;
}

Items Sorted(Entries keyed, bool reverse) {
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return reverse ? Less(b.first, a.first) : Less(a.first, b.first);
  });
  Items items;
  for (auto& entry : keyed) items.push_back(std::move(entry.second));
  return items;
}

Arguments Without(A a, size_t count) {
  Arguments rest = a;
  const auto dropped = static_cast<ptrdiff_t>(std::min(count, rest.positional.size()));
  rest.positional.erase(rest.positional.begin(), rest.positional.begin() + dropped);
  return rest;
}

template <bool kKeep, bool kByAttribute>
Value SelectFilter(V sequence, A a) {
  const size_t test = kByAttribute ? 1 : 0;
  const Arguments rest = Without(a, test + 1);
  Items kept;
  for (V item : sequence.truth() ? Iterate(sequence) : Items()) {
    Budget::Step();
    const Value tested = kByAttribute ? Follow(item, a.Get(0, "")) : item;
    const bool holds = a.positional.size() > test
                           ? ApplyTest(a.positional[test].bytes(), tested, rest)
                           : tested.truth();
    if (holds == kKeep) kept.push_back(item);
  }
  return {std::move(kept), ListKind::kGenerator};
}

Value MapFilter(V sequence, A a) {
  // map("map", "map", ...) calls itself.
  thread_local int depth = 0;
  const Nested nested(depth, 0);
  const Arguments rest = Without(a, 1);
  Items mapped;
  for (V item : sequence.truth() ? Iterate(sequence) : Items()) {
    Budget::Step();
    if (a.positional.empty()) {
      const Value found = Follow(item, a.Named("attribute"));
      mapped.push_back(found.is_undefined() ? a.Named("default", found) : found);
    } else {
      mapped.push_back(ApplyFilter(a.positional[0].bytes(), item, rest));
    }
  }
  return {std::move(mapped), ListKind::kGenerator};
}

template <bool kLargest>
Value ExtremeFilter(V sequence, A a) {
  const Items sorted =
      Sorted(Keyed(sequence, a.Get(1, "attribute"), a.Get(0, "case_sensitive")), kLargest);
  return sorted.empty() ? Value::Undefined("the item of an empty sequence") : sorted[0];
}

template <int64_t kIndex>
Value EndFilter(V sequence, A /*arguments*/) {
  return GetItem(sequence.is_list() || sequence.is_text() ? sequence : Iterate(sequence), kIndex);
}

Value BatchFilter(V sequence, A a) {
  const int64_t size = a.Get(0, "linecount").integer();
  if (size < 1) Fail("a batch needs at least one item");
  const Value fill = a.Get(1, "fill_with", Value::None());
  Items batches;
  Items batch;
  const auto add = [&](V item) {
    Budget::Step();
    batch.push_back(item);
    if (std::ssize(batch) == size) batches.emplace_back(std::exchange(batch, {}));
  };
  for (V item : Iterate(sequence)) add(item);
  while (!batch.empty() && !fill.is_none()) add(fill);
  if (!batch.empty()) batches.emplace_back(batch);
  return {std::move(batches), ListKind::kGenerator};
}

Value DictSortFilter(V dict, A a) {
  const int64_t by = a.Get(1, "by", "key").bytes() == "value" ? 1 : 0;
  return Sorted(Keyed(Pairs(dict), by, a.Get(0, "case_sensitive")), a.Get(2, "reverse").truth());
}

Value GroupByFilter(V sequence, A a) {
  const Value path = a.Get(0, "attribute");
  const Value exact = a.Get(2, "case_sensitive");
  const Entries keyed = Keyed(Sorted(Keyed(sequence, path, exact), false), path, exact);
  Items groups;
  Items group;
  for (size_t i = 0; i < keyed.size(); ++i) {
    group.push_back(keyed[i].second);
    if (i + 1 < keyed.size() && Equal(keyed[i].first, keyed[i + 1].first)) continue;
    groups.emplace_back(Items{Follow(group[0], path), group}, ListKind::kTuple);
    group.clear();
  }
  return groups;
}

Value JoinFilter(V sequence, A a) {
  Items parts;
  for (V item : Iterate(sequence)) parts.emplace_back(Str(Follow(item, a.Get(1, "attribute"))));
  return Join(parts, Str(a.Get(0, "d")));
}

Value ReverseFilter(V sequence, A /*arguments*/) {
  const Value forward =
      sequence.is_text() ? sequence : Value(Iterate(sequence), ListKind::kGenerator);
  return Slice(forward, {}, {}, int64_t{-1});
}

Value SumFilter(V sequence, A a) {
  Value sum = a.Get(1, "start", int64_t{0});
  for (V item : Iterate(sequence)) sum = Arithmetic("+", sum, Follow(item, a.Get(0, "attribute")));
  return sum;
}

Value UniqueFilter(V sequence, A a) {
  Entries seen;
  Items unique;
  for (const auto& entry : Keyed(sequence, a.Get(1, "attribute"), a.Get(0, "case_sensitive"))) {
    if (Lookup(seen, entry.first) != nullptr) continue;
    seen.push_back(entry);
    unique.push_back(entry.second);
  }
  return {std::move(unique), ListKind::kGenerator};
}

}  // namespace

const BuiltinTable& ListFilters() {
  static const BuiltinTable table = {
      {"batch", BatchFilter},
      {"count", [](V v, A) -> Value { return Length(v); }},
      {"dictsort", DictSortFilter},
      {"first", EndFilter<0>},
      {"groupby", GroupByFilter},
      {"items",
       [](V v, A) { return Value(v.is_undefined() ? Items() : Pairs(v), ListKind::kGenerator); }},
      {"join", JoinFilter},
      {"last", EndFilter<-1>},
      {"length", [](V v, A) -> Value { return Length(v); }},
      {"list", [](V v, A) -> Value { return Iterate(v); }},
      {"map", MapFilter},
      {"max", ExtremeFilter<true>},
      {"min", ExtremeFilter<false>},
      {"reject", SelectFilter<false, false>},
      {"rejectattr", SelectFilter<false, true>},
      {"reverse", ReverseFilter},
      {"select", SelectFilter<true, false>},
      {"selectattr", SelectFilter<true, true>},
      {"sort",
       [](V v, A a) -> Value {
         return Sorted(Keyed(v, a.Get(2, "attribute"), a.Get(1, "case_sensitive")),
                       a.Get(0, "reverse").truth());
       }},
      {"sum", SumFilter},
      {"unique", UniqueFilter},
  };
  return table;
}

}  // namespace drover::jinja
