// `drover runtime`, which works on a store directly, with no daemon.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>

#include "client/cli/commands.h"

namespace drover::cli {

struct StoreFlags {
  std::string store;
  std::string config;
};

// The store that the flags name. Otherwise the system service's store, if it exists, for root and
// for users without their own. Otherwise the user's default store, which $XDG_DATA_HOME also
// selects.
absl::StatusOr<std::filesystem::path> FindStore(const StoreFlags& flags);

// Adds the `install` and `remove` subcommands. The one that is chosen sets `run`.
void AddRuntimeCommands(CLI::App& runtime, std::function<ExitCode(const Client&)>& run);

}  // namespace drover::cli
