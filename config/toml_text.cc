#include "config/toml_text.h"

#include <toml++/toml.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

// Recursive, as deep as toml++ allowed the value to be.
std::string InlineValue(const nlohmann::json& json) {
  if (json.is_string()) return TomlString(json.get<std::string>());
  if (!json.is_structured()) return json.dump();
  std::vector<std::string> items;
  for (const auto& [key, value] : json.items())
    items.push_back((json.is_object() ? TomlString(key) + " = " : "") + InlineValue(value));
  return absl::StrCat(json.is_object() ? "{ " : "[", absl::StrJoin(items, ", "),
                      json.is_object() ? " }" : "]");
}

}  // namespace

std::string TomlString(std::string_view text) {
  std::ostringstream quoted;
  quoted << toml::toml_formatter(toml::value<std::string>(ToValidUtf8(text)),
                                 toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

std::string TomlList(const std::vector<std::string>& list) {
  const auto quote = [](std::string* out, const std::string& item) { *out += TomlString(item); };
  return absl::StrCat("[", absl::StrJoin(list, ", ", quote), "]");
}

std::string TomlOfJson(const std::string& json) { return InlineValue(nlohmann::json::parse(json)); }

}  // namespace drover
