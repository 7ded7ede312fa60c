#include "config/print.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "lib/text/display.h"

namespace drover {

std::string SettingsAsToml(std::span<const SettingsSection> sections) {
  std::string text;
  for (const SettingsSection& section : sections) {
    if (!section.header.empty()) absl::StrAppend(&text, "\n", section.header, "\n");
    for (const v1::Setting& setting : section.settings) {
      const bool set = !setting.value().empty();
      absl::StrAppendFormat(
          &text, "%-55s # %s\n",
          set ? absl::StrCat(setting.key(), " = ", setting.value()) : "#" + setting.key(),
          set ? Printable(setting.origin()) : "not set");
    }
  }
  return text;
}

std::string SettingsAsJson(std::span<const SettingsSection> sections) {
  nlohmann::ordered_json all;
  for (const SettingsSection& section : sections) {
    const std::string name = absl::StrReplaceAll(section.header, {{"[", ""}, {"]", ""}});
    nlohmann::ordered_json& slot = all[name.empty() ? "daemon" : name];
    nlohmann::ordered_json& list = section.header.starts_with("[[") ? slot.emplace_back() : slot;
    for (const v1::Setting& setting : section.settings) {
      list.push_back(
          {{"key", setting.key()}, {"value", setting.value()}, {"origin", setting.origin()}});
    }
  }
  return all.dump(1) + "\n";
}

}  // namespace drover
