// `drover bench`.
#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace drover::cli {

struct BenchOptions {
  std::string model;
  std::vector<int> streams = {1, 4};
  int prompt_tokens = 256;
  int max_tokens = 128;
  int runs = 3;
};

void AddBenchFlags(CLI::App& command, BenchOptions& options);
ExitCode Bench(const Client& client, const BenchOptions& options, bool json);

}  // namespace drover::cli
