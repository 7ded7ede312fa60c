// The settings of a vendor's program.
#pragma once

#include <filesystem>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "config/settings.h"

namespace drover {

class TableReader;

// A shipped profile by its name, or the TOML file at that path. `engine` is "runner" or "server".
absl::StatusOr<wire::Profile> LoadProfile(const std::string& engine, const std::string& name);

// Reads [model.runner] or [model.server]: the profile that it names, then its own keys on top.
void ReadProfileSection(TableReader& in, const std::string& engine, wire::Profile& profile);

// Makes the profile's command whole, checks it, and fills in the model's settings that follow.
absl::Status CompleteProfile(ModelSettings& model);

}  // namespace drover
