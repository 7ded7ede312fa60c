#include "daemon/json/json.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "status/failure.h"
#include "text/display.h"

namespace drover {
namespace {

// Shows `visit` each character outside strings, until it returns false. Returns its place, or npos.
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

}  // namespace

absl::StatusOr<OrderedJson> ParseJson(std::string_view text, std::string_view what) {
  // Deep values would overflow the stack, and an ordered object finds its keys one by one.
  std::vector<size_t> members = {0};
  const size_t excess = ScanStructure(text, [&](char c) {
    if (c == '{' || c == '[') members.push_back(0);
    if ((c == '}' || c == ']') && members.size() > 1) members.pop_back();
    if (c == ':') ++members.back();
    return members.size() <= kMaxJsonDepth + 1 && members.back() <= kMaxJsonMembers;
  });
  if (excess != std::string_view::npos) {
    return Failure(Reason::kInvalidArgument, what, " nests more than ", kMaxJsonDepth,
                   " deep, or has an object of more than ", kMaxJsonMembers, " keys");
  }
  try {
    return absl::StatusOr<OrderedJson>(std::in_place, OrderedJson::parse(text));
  } catch (const OrderedJson::exception& error) {
    const std::string_view message = error.what();
    return Failure(Reason::kInvalidArgument, what,
                   " is not JSON:", Printable(message.substr(message.find(']') + 1), 200));
  }
}

absl::StatusOr<OrderedJson> ParseObject(std::string_view text, std::string_view what) {
  absl::StatusOr<OrderedJson> json =
      ParseJson(absl::StripAsciiWhitespace(text).empty() ? "{}" : text, what);
  if (json.ok() && !json->is_object())
    return Failure(Reason::kInvalidArgument, what, " must be a JSON object");
  return json;
}

size_t JsonExtent(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return std::string_view::npos;
  size_t depth = 0;
  const size_t last = ScanStructure(text, [&](char c) {
    if (c == '{' || c == '[') ++depth;
    return (c != '}' && c != ']') || --depth > 0;
  });
  return last == std::string_view::npos ? last : last + 1;
}

const OrderedJson& Field(const OrderedJson& object, std::string_view key) {
  static const OrderedJson null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

}  // namespace drover
