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

// What the flags name; or else the service's store, for root and for those with none of their own.
absl::StatusOr<std::filesystem::path> FindStore(const StoreFlags& flags);

// Its subcommands set `run` when they are chosen.
void AddRuntimeCommands(CLI::App& runtime, std::function<ExitCode(const Client&)>& run);

}  // namespace drover::cli
