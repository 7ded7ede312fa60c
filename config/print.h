#pragma once

#include <span>
#include <string>

#include "config/toml_file.h"

namespace drover {

// A config file, with each setting's origin as a comment. Keys that are not set are commented out.
std::string SettingsAsToml(std::span<const SettingsSection> sections);

// An object with the arrays `daemon` and `stored_models`, and `device` and `model`, which have one
// such array for each section. The arrays hold each setting's `key`, `value` and `origin`.
std::string SettingsAsJson(std::span<const SettingsSection> sections);

}  // namespace drover
