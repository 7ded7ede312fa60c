#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace drover::cli {

// What no option of the command takes. It must allow extras.
std::vector<std::string> PromptWords(const CLI::App& command);

// The flags and the prompt of `chat` and `render`. Parsing fills `options`.
void AddChatFlags(CLI::App& command, ChatOptions& options);

}  // namespace drover::cli
