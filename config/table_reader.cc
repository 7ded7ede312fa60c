#include "config/table_reader.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "config/toml_text.h"
#include "config/units.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"
#include "lib/text/nearest.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

// The node's string, unless it contains a NUL byte, at which system calls would truncate it.
std::optional<std::string> PlainString(const toml::node& node) {
  auto text = node.value_exact<std::string>();
  if (text && text->find('\0') != std::string::npos) return std::nullopt;
  return text;
}

std::string ShownText(std::string_view text) { return text.empty() ? "" : TomlString(text); }

}  // namespace

absl::StatusOr<toml::table> ParseToml(std::string_view text, const std::filesystem::path& file) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return Failure(Reason::kInvalidArgument, file.string(), ":", error.source().begin.line, ": ",
                   Printable(error.description()));
  }
}

TableReader::TableReader(const toml::table& table, std::filesystem::path file)
    : table_(table), file_(std::move(file)) {}

std::vector<v1::Setting> TableReader::ListValues(const Origins& origins, const Section& read) {
  const toml::table empty;
  std::vector<v1::Setting> settings;
  TableReader lister(empty, "");
  lister.listed_ = &settings;
  read(lister);
  for (v1::Setting& setting : settings) {
    const auto origin = origins.find(setting.key());
    setting.set_origin(origin == origins.end() ? "default" : ToValidUtf8(origin->second));
  }
  return settings;
}

void TableReader::RecordOrigins(Origins& origins) {
  origins_ = &origins;
  prefix_.clear();
}

const toml::node* TableReader::Find(std::string_view key, std::string current) {
  known_.emplace_back(key);
  if (listing()) {
    v1::Setting& setting = listed_->emplace_back();
    setting.set_key(absl::StrCat(prefix_, key));
    setting.set_value(std::move(current));
  }
  const toml::node* node = table_.get(key);
  if (node != nullptr && origins_ != nullptr) {
    (*origins_)[absl::StrCat(prefix_, key)] =
        absl::StrCat(file_.filename().string(), ":", node->source().begin.line);
  }
  return node;
}

absl::Status TableReader::ErrorAt(const toml::source_region& where,
                                  std::string_view message) const {
  return Failure(Reason::kInvalidArgument, file_.string(), ":", where.begin.line, ": ", message);
}

void TableReader::Expected(std::string_view key, std::string_view what) {
  const toml::node& node = *table_.get(key);
  std::ostringstream found;
  if (node.is_table()) {
    found << "a table";
  } else {
    node.visit([&](const auto& value) { found << value; });
  }
  error_.Update(ErrorAt(
      node.source(), absl::StrCat(key, " must be ", what, ", not ", Printable(found.str(), 80))));
}

void TableReader::Bool(std::string_view key, bool& out) {
  const toml::node* node = Find(key, out ? "true" : "false");
  if (node == nullptr) return;
  if (!node->is_boolean()) Expected(key, "true or false, without quotes");
  out = node->value_or(out);
}

void TableReader::Int(std::string_view key, int& out, int low, int high) {
  std::optional<int> value = out >= low ? std::optional(out) : std::nullopt;
  Int(key, value, low, high);
  out = value.value_or(out);
}

void TableReader::Int(std::string_view key, std::optional<int>& out, int low, int high) {
  const toml::node* node = Find(key, out ? absl::StrCat(*out) : "");
  if (node == nullptr) return;
  const auto value = node->value_exact<int64_t>();
  if (value && *value >= low && *value <= high) {
    out = static_cast<int>(*value);
  } else {
    Expected(key, absl::StrCat("a whole number from ", low, " to ", high));
  }
}

void TableReader::Number(std::string_view key, std::optional<double>& out, double low,
                         double high) {
  const toml::node* node = Find(key, out ? absl::StrCat(*out) : "");
  if (node == nullptr) return;
  out = node->is_number() ? node->value<double>() : std::nullopt;
  if (!(out >= low && out <= high))
    Expected(key, absl::StrCat("a number from ", low, " to ", high));
}

void TableReader::Text(std::string_view key, std::string& out) {
  const toml::node* node = Find(key, ShownText(out));
  if (node == nullptr) return;
  const std::string text = PlainString(*node).value_or("");
  out = absl::StripAsciiWhitespace(text);
  if (out.empty()) Expected(key, "some text in quotes");
}

void TableReader::Choice(std::string_view key, std::string& out,
                         const std::vector<std::string>& choices) {
  Text(key, out);
  absl::AsciiStrToLower(&out);
  if (table_.contains(key) && std::ranges::count(choices, out) == 0)
    Expected(key, "one of " + absl::StrJoin(choices, ", "));
}

void TableReader::Exact(std::string_view key, std::string& out) {
  const toml::node* node = Find(key, ShownText(out));
  if (node == nullptr) return;
  if (!PlainString(*node)) Expected(key, "text in quotes");
  out = node->value_or(out);
}

void TableReader::List(std::string_view key, std::vector<std::string>& out, bool may_be_empty) {
  const toml::node* node = Find(key, out.empty() ? "" : TomlList(out));
  if (node == nullptr) return;
  const toml::array* array = node->as_array();
  if (array == nullptr || (array->empty() && !may_be_empty) ||
      !std::all_of(array->begin(), array->end(),
                   [](const toml::node& item) { return PlainString(item).has_value(); })) {
    Expected(key, R"(a list of one or more strings, such as ["a", "b"])");
    return;
  }
  out.clear();
  for (const toml::node& item : *array) out.push_back(item.value_or(std::string()));
}

std::filesystem::path TableReader::Resolve(std::string_view path) const {
  const char* home = std::getenv("HOME");
  if (home != nullptr && absl::ConsumePrefix(&path, "~/"))
    return std::filesystem::path(home) / path;
  return (std::filesystem::absolute(file_).parent_path() / path).lexically_normal();
}

void TableReader::Path(std::string_view key, std::filesystem::path& out) {
  std::string text = out;
  Text(key, text);
  if (Has(key) && !text.empty()) out = Resolve(text);
}

void TableReader::Duration(std::string_view key, absl::Duration& out, absl::Duration low) {
  const absl::Duration high = absl::Hours(24 * 365);
  const toml::node* node = Find(key, TomlString(absl::FormatDuration(out)));
  if (node == nullptr) return;
  const auto span = ParseDuration(node->value_or(std::string()));
  if (span && *span >= low && *span <= high) {
    out = *span;
  } else {
    Expected(key, absl::StrCat(R"(a time with its unit, such as "500ms", "5s" or "2m", from )",
                               HumanDuration(low), " to ", HumanDuration(high)));
  }
}

void TableReader::Size(std::string_view key, uint64_t& out, uint64_t low, uint64_t high) {
  std::optional<uint64_t> value = out >= low ? std::optional(out) : std::nullopt;
  Size(key, value, low, high);
  out = value.value_or(out);
}

void TableReader::Size(std::string_view key, std::optional<uint64_t>& out, uint64_t low,
                       uint64_t high) {
  const toml::node* node = Find(key, out ? TomlString(ExactSize(*out)) : "");
  if (node == nullptr) return;
  const auto size = ParseSize(node->value_or(std::string()));
  if (size && *size >= low && *size <= high) {
    out = size;
  } else {
    Expected(key, absl::StrCat(R"(a size with its unit, such as "512MiB" or "2GB", from )",
                               FormatBytes(low), " to ", FormatBytes(high)));
  }
}

void TableReader::Json(std::string_view key, std::string& out) {
  const toml::node* node = Find(key, out.empty() ? "" : TomlOfJson(out));
  if (node == nullptr) return;
  std::ostringstream text;
  text << toml::json_formatter(*node, toml::format_flags::quote_dates_and_times);
  if (node->is_table() && nlohmann::json::accept(text.str())) {
    out = text.str();
  } else {
    Expected(key, "a table that JSON can hold, such as { enable_thinking = false }");
  }
}

void TableReader::CpuSet(std::string_view key, std::vector<int>& out) {
  const toml::node* node = Find(key, ShownText(absl::StrJoin(out, ",")));
  if (node == nullptr) return;
  if (const auto cpus = ParseCpuSet(node->value_or(std::string()))) {
    out = *cpus;
  } else {
    Expected(key, R"(a CPU set in quotes, such as "0-3,6")");
  }
}

void TableReader::ReadSection(std::string_view key, const toml::table& table, const Section& read) {
  TableReader section(table, file_);
  section.prefix_ = absl::StrCat(prefix_, key, ".");
  section.path_ = absl::StrCat(path_, key, ".");
  section.origins_ = origins_;
  section.listed_ = listed_;
  read(section);
  error_.Update(section.Finish());
}

void TableReader::Table(std::string_view key, const Section& read) {
  const toml::table empty;
  if (listing()) return ReadSection(key, empty, read);
  TableReader keys(empty, file_);
  read(keys);
  for (const std::string& inner : keys.known_) nested_.emplace_back(inner, key);

  const toml::node* node = Find(key, "");
  if (node == nullptr) return;
  if (node->is_table()) {
    ReadSection(key, *node->as_table(), read);
  } else {
    Expected(key, absl::StrCat("a section that starts with [", key, "]"));
  }
}

void TableReader::Tables(std::string_view key, const Section& read_each) {
  if (listing()) return;
  const toml::node* node = Find(key, "");
  if (node == nullptr) return;
  if (node->is_array_of_tables()) {
    for (const toml::node& item : *node->as_array()) ReadSection(key, *item.as_table(), read_each);
  } else {
    Expected(key, absl::StrCat("sections that each start with [[", key, "]]"));
  }
}

void TableReader::Require(std::string_view key) {
  if (table_.contains(key)) return;
  error_.Update(ErrorAt(table_.source(), absl::StrCat("this section needs a `", key, "`")));
}

void TableReader::Check(std::string_view key, const absl::Status& status) {
  const toml::node* node = table_.get(key);
  if (node != nullptr && !status.ok()) error_.Update(ErrorAt(node->source(), status.message()));
}

absl::Status TableReader::Finish() const {
  // Report an unknown key first: a misspelling is the likely cause of a missing key.
  for (const auto& [key, value] : table_) {
    if (std::ranges::count(known_, key.str()) > 0) continue;
    std::string hint = absl::StrCat("the nearest valid key here is \"", Nearest(key.str(), known_),
                                    "\" (all: ", absl::StrJoin(known_, ", "), ")");
    for (const auto& [inner, section] : nested_) {
      if (inner == key.str()) hint = absl::StrCat("it belongs under [", path_, section, "]");
    }
    return ErrorAt(key.source(), absl::StrCat("unknown key ", Quoted(key.str()), "; ", hint));
  }
  return error_;
}

}  // namespace drover
