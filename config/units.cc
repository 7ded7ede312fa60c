#include "config/units.h"

#include <sched.h>

#include <map>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace drover {

std::optional<absl::Duration> ParseDuration(std::string_view text) {
  absl::Duration span;
  std::string compact;
  for (const std::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (!compact.empty() && absl::ascii_isdigit(compact.back()) && absl::ascii_isdigit(word[0])) {
      return std::nullopt;
    }
    compact += absl::AsciiStrToLower(word);
  }
  if (!absl::ParseDuration(absl::StrReplaceAll(compact, {{"min", "m"}, {"sec", "s"}}), &span)) {
    return std::nullopt;
  }
  return span;
}

std::optional<uint64_t> ParseSize(std::string_view text) {
  // A bare letter is a power of 1024, as in systemd's MemoryMax.
  static const std::map<std::string, double> units = {
      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},    {"gb", 1e9},   {"tb", 1e12},
      {"k", 0x1p10},   {"m", 0x1p20},   {"g", 0x1p30},  {"t", 0x1p40}, {"kib", 0x1p10},
      {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  text = absl::StripAsciiWhitespace(text);
  const size_t split = text.find_first_not_of("0123456789.");
  double number = 0;
  if (split == std::string_view::npos || !absl::SimpleAtod(text.substr(0, split), &number)) {
    return std::nullopt;
  }
  const auto unit =
      units.find(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(split))));
  if (unit == units.end() || number * unit->second > 0x1p60) return std::nullopt;
  return static_cast<uint64_t>(number * unit->second);
}

std::string ExactSize(uint64_t bytes) {
  for (const char* name : {"GiB", "GB", "MiB", "MB", "KiB", "kB"}) {
    const uint64_t unit = ParseSize(absl::StrCat(1, name)).value_or(1);
    if (bytes > 0 && bytes % unit == 0) return absl::StrCat(bytes / unit, name);
  }
  return absl::StrCat(bytes, "B");
}

std::optional<std::vector<int>> ParseCpuSet(std::string_view text) {
  std::set<int> cpus;
  for (const std::string_view part : absl::StrSplit(text, ',')) {
    const std::vector<std::string_view> ends = absl::StrSplit(part, '-');
    int first = 0;
    int last = 0;
    if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) ||
        !absl::SimpleAtoi(ends.back(), &last) || last < first || last >= CPU_SETSIZE) {
      return std::nullopt;
    }
    for (int cpu = first; cpu <= last; ++cpu) cpus.insert(cpu);
  }
  return std::vector<int>(cpus.begin(), cpus.end());
}

}  // namespace drover
