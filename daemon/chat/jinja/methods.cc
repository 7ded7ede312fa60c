// The methods of Python's str, dict and list that do not change their object.
#include <algorithm>

#include "daemon/chat/jinja/builtins.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/chat/jinja/format.h"
#include "daemon/chat/jinja/operators.h"
#include "daemon/chat/jinja/strings.h"

namespace drover::jinja {
namespace {

using V = const Value&;
using A = const Arguments&;

// The part of a string between the optional arguments 1 and 2.
Value Window(V self, A a) {
  return a.positional.size() < 2 ? self : Slice(self, a.Get(1, ""), a.Get(2, ""), {});
}

template <bool kStart>
Value HasAffix(V self, A a) {
  const Value text = Window(self, a);
  const Value wanted = a.Get(0, "");
  return std::ranges::any_of(wanted.is_list() ? Iterate(wanted) : Items{wanted}, [&](V affix) {
    return kStart ? text.bytes().starts_with(affix.bytes()) : text.bytes().ends_with(affix.bytes());
  });
}

template <bool kFromRight, bool kMustExist>
Value FindText(V self, A a) {
  const Value needle = a.Get(0, "");
  const Value window = Window(self, a);
  const int64_t skipped =
      a.positional.size() < 2 ? 0 : Length(self) - Length(Slice(self, a.Get(1, ""), {}, {}));
  if (needle.text().empty()) return skipped + (kFromRight ? Length(window) : 0);
  const Items parts = Split(window.text(), needle, 1, kFromRight);
  if (parts.size() == 1 && kMustExist) Fail("the substring is not found");
  return parts.size() == 1 ? int64_t{-1} : skipped + Length(parts[0]);
}

template <bool kFromRight>
Value SplitText(V self, A a) {
  return Split(self.text(), a.Get(0, "sep"), a.Get(1, "maxsplit", int64_t{-1}).integer(),
               kFromRight);
}

template <bool kFromRight>
Value Partition(V self, A a) {
  const Value separator = a.Get(0, "");
  const Items parts = Split(self.text(), separator.text(), 1, kFromRight);
  if (parts.size() == 1)
    return {kFromRight ? Items{"", "", self} : Items{self, "", ""}, ListKind::kTuple};
  const size_t at = parts[0].text().size();
  return {Items{parts[0], self.text().Slice(at, at + separator.text().size()), parts[1]},
          ListKind::kTuple};
}

template <bool kLeft, bool kRight>
Value StripText(V self, A a) {
  return Strip(self.text(), a.Get(0, ""), kLeft, kRight);
}

template <char kAlign>
Value Justify(V self, A a) {
  return Pad(self.text(), a.Get(0, "").integer(), kAlign, a.Get(1, "", " ").text());
}

bool IsDigit(char32_t code) { return code >= '0' && code <= '9'; }
bool IsLetterOrDigit(char32_t code) { return IsLetter(code) || IsDigit(code); }

template <bool (*kHolds)(char32_t)>
Value AllChars(V self, A /*arguments*/) {
  bool all = !self.text().empty();
  MapChars(self.text(), [&](char32_t code, std::string& out) {
    all = all && kHolds(code);
    out += ' ';  // Output is what charges this scan to the Budget.
  });
  return all;
}

const BuiltinTable& TextMethods() {
  static const BuiltinTable table = {
      {"capitalize",
       [](V s, A) -> Value { return Capitalize(s.text(), [](char32_t) { return false; }); }},
      {"center", Justify<'^'>},
      {"count",
       [](V s, A a) -> Value {
         return std::ssize(Split(Window(s, a).text(), a.Get(0, "").text(), -1, false)) - 1;
       }},
      {"endswith", HasAffix<false>},
      {"find", FindText<false, false>},
      {"format", [](V s, A a) -> Value { return BraceFormat(s.text(), a); }},
      {"index", FindText<false, true>},
      {"isalnum", AllChars<IsLetterOrDigit>},
      {"isalpha", AllChars<IsLetter>},
      {"isdigit", AllChars<IsDigit>},
      {"islower",
       [](V s, A) -> Value { return Equal(s, Lower(s.text())) && !Equal(s, Upper(s.text())); }},
      {"isspace", AllChars<IsSpace>},
      {"isupper",
       [](V s, A) -> Value { return Equal(s, Upper(s.text())) && !Equal(s, Lower(s.text())); }},
      {"join", [](V s, A a) -> Value { return Join(Iterate(a.Get(0, "")), s.text()); }},
      {"ljust", Justify<'<'>},
      {"lower", [](V s, A) -> Value { return Lower(s.text()); }},
      {"lstrip", StripText<true, false>},
      {"partition", Partition<false>},
      {"removeprefix",
       [](V s, A a) -> Value {
         return HasAffix<true>(s, a).truth()
                    ? s.text().Slice(a.Get(0, "").text().size(), s.text().size())
                    : s;
       }},
      {"removesuffix",
       [](V s, A a) -> Value {
         return HasAffix<false>(s, a).truth()
                    ? s.text().Slice(0, s.text().size() - a.Get(0, "").text().size())
                    : s;
       }},
      {"replace",
       [](V s, A a) -> Value {
         return Replace(s.text(), a.Get(0, "").text(), a.Get(1, "").text(),
                        a.Get(2, "count", int64_t{-1}).integer());
       }},
      {"rfind", FindText<true, false>},
      {"rindex", FindText<true, true>},
      {"rjust", Justify<'>'>},
      {"rpartition", Partition<true>},
      {"rsplit", SplitText<true>},
      {"rstrip", StripText<false, true>},
      {"split", SplitText<false>},
      {"splitlines",
       [](V s, A a) -> Value { return SplitLines(s.text(), a.Get(0, "keepends").truth()); }},
      {"startswith", HasAffix<true>},
      {"strip", StripText<true, true>},
      {"title",
       [](V s, A) -> Value {
         return Capitalize(s.text(), [](char32_t c) { return ToUpper(c) == ToLower(c); });
       }},
      {"upper", [](V s, A) -> Value { return Upper(s.text()); }},
      {"zfill",
       [](V s, A a) -> Value { return Pad(s.text(), a.Get(0, "").integer(), '>', Text("0")); }},
  };
  return table;
}

Value Itself(V self, A /*arguments*/) { return self; }

const BuiltinTable& DictMethods() {
  static const BuiltinTable table = {
      {"copy", Itself},
      {"get",
       [](V d, A a) {
         const Value* found = Lookup(d.entries(), a.Get(0, ""));
         return found != nullptr ? *found : a.Get(1, "", Value::None());
       }},
      {"items", [](V d, A) -> Value { return Pairs(d); }},
      {"keys", [](V d, A) -> Value { return Iterate(d); }},
      {"values",
       [](V d, A) -> Value {
         Items values;
         for (const auto& entry : d.entries()) values.push_back(entry.second);
         return values;
       }},
  };
  return table;
}

const BuiltinTable& ListMethods() {
  static const BuiltinTable table = {
      {"copy", Itself},
      {"count",
       [](V l, A a) -> Value {
         return std::ranges::count_if(l.items(), [&](V item) { return Equal(item, a.Get(0, "")); });
       }},
      {"index",
       [](V l, A a) -> Value {
         const auto found =
             std::ranges::find_if(l.items(), [&](V item) { return Equal(item, a.Get(0, "")); });
         if (found == l.items().end()) Fail("the item is not in the list");
         return found - l.items().begin();
       }},
  };
  return table;
}

}  // namespace

Value BindMethod(const Value& object, std::string_view name) {
  if (!object.is_text() && !object.is_dict() && !object.is_list()) return {};
  const BuiltinTable& table = object.is_text()   ? TextMethods()
                              : object.is_dict() ? DictMethods()
                                                 : ListMethods();
  const auto found = table.find(name);
  if (found == table.end()) return {};
  return Value::Callable([object, method = found->second](A a) { return method(object, a); },
                         object);
}

}  // namespace drover::jinja
