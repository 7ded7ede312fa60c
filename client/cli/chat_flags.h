#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace drover::cli {

// The flags and the prompt of `chat` and `render`. Parsing fills `options`.
void AddChatFlags(CLI::App& command, ChatOptions& options);

}  // namespace drover::cli
