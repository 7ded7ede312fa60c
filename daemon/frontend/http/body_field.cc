#include "daemon/frontend/http/body_field.h"

#include <algorithm>
#include <cmath>
#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// Above the limit of every list in a request, except lists of token ids.
constexpr size_t kMaxItems = 16'384;

std::optional<int32_t> AsInt(const OrderedJson& json) {
  // Accept 5.0 as well as 5, since some languages write every number with a fraction.
  const double number = json.is_number() ? json.get<double>() : NAN;
  if (number != std::trunc(number) || std::abs(number) > INT32_MAX) return std::nullopt;
  return static_cast<int32_t>(number);
}

std::string PathOf(std::string_view parent, std::string_view key) {
  return absl::StrCat(parent, parent.empty() ? "" : ".", Printable(key, 200));
}

}  // namespace

std::vector<std::string> BodyRecord::Unread() const {
  constexpr size_t kMaxNames = 64;
  std::set<std::string> names;
  for (const auto& [object, name] : objects_) {
    for (const auto& member : object->items()) {
      if (member.value().is_null() || members_.contains(&member.value())) continue;
      names.insert(PathOf(name, member.key()));
      if (names.size() > kMaxNames) names.erase(std::prev(names.end()));
    }
  }
  return {names.begin(), names.end()};
}

void BodyField::Fail(std::string_view why) const { record_->error_.Update(BadParam(name_, why)); }

void BodyField::Expected(std::string_view what) const {
  if (!record_->error_.ok()) return;
  const std::string found = json_->is_object()  ? "an object"
                            : json_->is_array() ? "a list"
                                                : Printable(Dump(*json_), 60);
  Fail(absl::StrCat("must be ", what, ", not ", found));
}

bool BodyField::Is(bool right_type, std::string_view what) const {
  if (!right_type && *this) Expected(what);
  return right_type;
}

BodyField BodyField::operator[](std::string_view key) const {
  const OrderedJson& member = Field(*json_, key);
  if (Is(json_->is_object(), "an object")) record_->objects_.try_emplace(json_, name_);
  record_->members_.insert(&member);
  return {member, PathOf(name_, key), *record_};
}

void BodyField::Accept(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) (*this)[key];
}

BodyField BodyField::Either(std::string_view key, std::string_view alias) const {
  return (*this)[(*this)[key] || !(*this)[alias] ? key : alias];
}

BodyField BodyField::Required(std::string_view key) const {
  BodyField member = (*this)[key];
  if (!member) member.Fail("is required");
  return member;
}

std::string BodyField::Text() const {
  return Is(json_->is_string(), "a string") ? json_->get<std::string>() : "";
}

std::string BodyField::OneOf(std::initializer_list<std::string_view> words) const {
  std::string word = Text();
  if (std::ranges::count(words, word) == 0) Expected("one of " + absl::StrJoin(words, ", "));
  return word;
}

std::string BodyField::TextOrJson() const {
  return json_->is_string() || !*this ? Text() : Dump(*json_);
}

std::optional<bool> BodyField::Bool() const {
  if (!Is(json_->is_boolean(), "true or false")) return std::nullopt;
  return json_->get<bool>();
}

std::optional<double> BodyField::Number() const {
  if (!Is(json_->is_number(), "a number")) return std::nullopt;
  return json_->get<double>();
}

std::optional<int32_t> BodyField::Int() const {
  const std::optional<int32_t> number = AsInt(*json_);
  Is(number.has_value(), "a whole number of 32 bits");
  return number;
}

std::vector<int32_t> BodyField::Ids() const {
  std::vector<int32_t> ids;
  if (!Is(json_->is_array(), "a list of token ids")) return ids;
  for (const OrderedJson& item : *json_) {
    const std::optional<int32_t> id = AsInt(item);
    if (!id) {
      BodyField(item, absl::StrCat(name_, "[", ids.size(), "]"), *record_).Expected("a token id");
      break;
    }
    ids.push_back(*id);
  }
  return ids;
}

std::vector<BodyField> BodyField::Items() const {
  std::vector<BodyField> items;
  if (!Is(json_->is_array(), "a list")) return items;
  if (json_->size() > kMaxItems) {
    Fail(absl::StrCat("has too many items: ", json_->size()));
    return items;
  }
  for (const OrderedJson& item : *json_) {
    items.emplace_back(item, absl::StrCat(name_, "[", items.size(), "]"), *record_);
    if (!items.back()) items.back().Fail("may not be null");
  }
  return items;
}

std::vector<BodyField> BodyField::Prompts() const {
  if (json_->is_string() || (json_->is_array() && !json_->empty() && json_->front().is_number()))
    return {*this};
  if (!Is(json_->is_array(), "a string, a list of token ids, or a list of either")) return {};
  std::vector<BodyField> items = Items();
  if (items.empty()) Fail("may not be empty");
  for (const BodyField& item : items) {
    if (!item.json().is_string() && (!item.json().is_array() || item.json().empty()))
      item.Expected("a string or a list of one or more token ids");
  }
  return items;
}

}  // namespace drover
