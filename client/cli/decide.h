#pragma once

#include <CLI/CLI.hpp>
#include "client/cli/commands.h"

namespace drover::cli {

struct DecideOptions {
  v1::DecideRequest request;  // From --request.
  std::string model;
  v1::Question question;  // From the other flags.
  std::vector<std::string> words;
  std::vector<v1::Image> images;
};

// Parsing fills `options`.
void AddDecideFlags(CLI::App& command, DecideOptions& options);

ExitCode Decide(const Client& client, const DecideOptions& options, bool json);

}  // namespace drover::cli
