// Profiles: the settings that say how to drive a vendor's inference program.
#pragma once

#include <filesystem>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "config/settings.h"

namespace drover {

class TableReader;

// Loads the shipped profile called `name`, or the file `name` if that ends in ".toml". `engine` is
// "runner" or "server".
absl::StatusOr<wire::Profile> LoadProfile(const std::string& engine, const std::string& name);

// Reads [model.runner] or [model.server]: loads the profile that it names, and then applies the
// section's own keys as overrides.
void ReadProfileSection(TableReader& in, const std::string& engine, wire::Profile& profile);

// Appends the profile's arguments to its command, validates the profile, and fills in the model
// settings that derive from it.
absl::Status CompleteProfile(ModelSettings& model);

}  // namespace drover
