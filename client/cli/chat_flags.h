#pragma once

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"

namespace drover::cli {

// Returns the arguments that no option consumed, and throws if one looks like an unknown flag.
// `command` must have allow_extras() set.
std::vector<std::string> PromptWords(const CLI::App& command);

// The flags and the prompt of `chat` and `render`. Parsing fills `options`.
void AddChatFlags(CLI::App& command, ChatOptions& options);

// --image, which adds to `images`.
void AddImageFlag(CLI::App& command, std::vector<v1::Image>& images);

}  // namespace drover::cli
