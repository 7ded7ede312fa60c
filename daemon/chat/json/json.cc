#include "daemon/chat/json/json.h"

#include <algorithm>
#include <vector>

#include <map>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// Calls `visit` for each character outside strings, until it returns false. Returns the position of
// that character, or npos.
template <typename Visit>
size_t ScanStructure(std::string_view text, const Visit& visit) {
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      quoted = !quoted;
    } else if (quoted) {
      at += text[at] == '\\' ? 1 : 0;
    } else if (!visit(text[at])) {
      return at;
    }
  }
  return std::string_view::npos;
}

// JavaScript writes half of a surrogate pair when it cuts a string inside a character. That has no
// UTF-8 form, so it becomes U+FFFD.
std::string WithoutLoneSurrogates(std::string_view text) {
  std::string clean(text);
  const auto is_half = [&](size_t at, std::string_view second_digits) {
    return at + 6 <= text.size() && text.substr(at, 2) == "\\u" &&
           absl::ascii_tolower(text[at + 2]) == 'd' &&
           absl::StrContains(second_digits, absl::ascii_tolower(text[at + 3]));
  };
  for (size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    if (is_half(at, "89ab") && is_half(at + 6, "cdef")) {
      at += 6;
    } else if (is_half(at, "89abcdef") &&
               std::ranges::all_of(text.substr(at + 4, 2), absl::ascii_isxdigit)) {
      clean.replace(at + 2, 4, "fffd");
    }
  }
  return clean;
}

// Replaces nlohmann's DOM builder, which deep-copies an ordered object's members each time the
// object grows, and finds keys by linear search. This builder knows each object's size in advance.
class TreeBuilder final : public nlohmann::json_sax<OrderedJson> {
 public:
  explicit TreeBuilder(const std::vector<uint32_t>& sizes) : sizes_(sizes) {}

  bool null() override { return Put(nullptr); }
  bool boolean(bool value) override { return Put(value); }
  bool number_integer(int64_t value) override { return Put(value); }
  bool number_unsigned(uint64_t value) override { return Put(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Put(value); }
  bool string(std::string& value) override { return Put(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*unknown*/) override { return Open(OrderedJson::array()); }
  bool end_array() override { return Close(); }
  bool end_object() override { return Close(); }

  bool start_object(size_t /*unknown*/) override {
    OrderedJson::object_t members;
    members.reserve(next_object_ < sizes_.size() ? sizes_[next_object_++] : 0);
    return Open(std::move(members));
  }

  bool key(std::string& name) override {
    auto& members = open_.back().value->get_ref<OrderedJson::object_t&>();
    const auto [place, added] = open_.back().keys.emplace(name, members.size());
    if (added) members.emplace_back(std::move(name), nullptr);
    member_ = &(members.begin() + static_cast<ptrdiff_t>(place->second))->second;
    return true;
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const OrderedJson::exception& failure) override {
    error = failure.what();
    return false;
  }

  OrderedJson root;
  std::string error;

 private:
  struct Container {
    OrderedJson* value;
    std::map<std::string, size_t> keys;
  };

  OrderedJson& Next() {
    return open_.empty()                    ? root
           : open_.back().value->is_array() ? open_.back().value->emplace_back()
                                            : *member_;
  }

  bool Put(OrderedJson value) {
    Next() = std::move(value);
    return true;
  }

  bool Open(OrderedJson container) {
    open_.push_back({&(Next() = std::move(container))});
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  const std::vector<uint32_t>& sizes_;
  size_t next_object_ = 0;
  std::vector<Container> open_;
  OrderedJson* member_ = nullptr;
};

}  // namespace

absl::StatusOr<OrderedJson> ParseJson(std::string_view text, std::string_view what) {
  // Check the limits first: deep nesting would overflow the stack, and an ordered object's key
  // lookup is linear.
  std::vector<uint32_t> sizes;  // The member count of each object, in order of appearance.
  std::vector<size_t> open;     // For each open object its index in `sizes`, and npos for an array.
  const size_t excess = ScanStructure(text, [&](char c) {
    if (c == '{' || c == '[') open.push_back(c == '{' ? sizes.size() : std::string_view::npos);
    if (c == '{') sizes.push_back(0);
    if ((c == '}' || c == ']') && !open.empty()) open.pop_back();
    if (c == ':' && !open.empty() && open.back() < sizes.size())
      return ++sizes[open.back()] <= kMaxJsonMembers;
    return open.size() <= kMaxJsonDepth;
  });
  if (excess != std::string_view::npos) {
    return Failure(Reason::kInvalidArgument, what, " nests more than ", kMaxJsonDepth,
                   " deep, or has an object of more than ", kMaxJsonMembers, " keys");
  }
  TreeBuilder builder(sizes);
  if (OrderedJson::sax_parse(WithoutLoneSurrogates(text), &builder))
    return absl::StatusOr<OrderedJson>(std::in_place, std::move(builder.root));
  return Failure(Reason::kInvalidArgument, what, " is not JSON:",
                 Printable(builder.error.substr(builder.error.find(']') + 1), 200));
}

absl::StatusOr<OrderedJson> ParseObject(std::string_view text, std::string_view what) {
  absl::StatusOr<OrderedJson> json =
      ParseJson(absl::StripAsciiWhitespace(text).empty() ? "{}" : text, what);
  if (json.ok() && !json->is_object())
    return Failure(Reason::kInvalidArgument, what, " must be a JSON object");
  return json;
}

const OrderedJson& Field(const OrderedJson& object, std::string_view key) {
  static const OrderedJson null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string Dump(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace drover
