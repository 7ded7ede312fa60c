// Builds a chat request from the flags, the arguments and stdin.
#pragma once

#include "client/cli/commands.h"

namespace drover::cli {

void AddMessage(v1::StreamChatRequest& request, std::string_view role, std::string_view content);

// What the flags have set, with the system message first.
v1::StreamChatRequest StartOf(const ChatOptions& options);

// Adds a user message made of the arguments and stdin. Does nothing if there are no arguments and
// --request supplied messages.
ExitCode AddPrompt(const ChatOptions& options, v1::StreamChatRequest& request);

}  // namespace drover::cli
