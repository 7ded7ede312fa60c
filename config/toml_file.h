#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "config/settings.h"
#include "drover/v1/inference.pb.h"

namespace drover {

// Reads a text file of up to 1 MiB, and strips its byte order mark.
absl::StatusOr<std::string> ReadConfigText(const std::filesystem::path& file);

// Reads a config file. The result still needs CompleteSettings().
absl::StatusOr<Settings> ReadConfigFile(const std::filesystem::path& file);

// The values of all keys in one section of a config file. A key that is not set has an empty value.
struct SettingsSection {
  std::string header;  // Such as "[[model]]". Empty for the top of the file.
  std::vector<v1::Setting> settings;
};

std::vector<SettingsSection> ListSettings(Settings settings);
std::vector<v1::Setting> ListSettings(ModelSettings model);

}  // namespace drover
