// Builds a chat request from the flags, the arguments and stdin.
#pragma once

#include <span>

#include "client/cli/commands.h"

namespace drover::cli {

// The images come before the text.
void AddMessage(v1::StreamChatRequest& request, std::string_view role, std::string_view content,
                std::span<const v1::Image> images = {});

// What the flags have set, with the system message first.
v1::StreamChatRequest StartOf(const ChatOptions& options);

// Adds a user message made of the images, the arguments and stdin. Does nothing if there are no
// images or arguments and --request supplied messages.
ExitCode AddPrompt(const ChatOptions& options, v1::StreamChatRequest& request);

}  // namespace drover::cli
