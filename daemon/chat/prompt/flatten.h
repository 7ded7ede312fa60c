// Messages for engines that take text, not token ids.
#pragma once

#include <span>
#include <string>
#include <vector>
#include "drover/v1/generation.pb.h"

namespace drover {

// A vendor's tokenizer cannot be told which bytes are a message's, and would turn a marker in them
// into its control token. So each gets a space after its first character, and control characters
// go. Markers are "<|", "<｜", the usual tags of other families, and `more`.
std::string WithMarkersEscaped(std::string_view text, const std::vector<std::string>& more);

// The tags in a chat template, such as "<start_of_turn>" and "[INST]".
std::vector<std::string> TagsOf(std::string_view chat_template);

// A conversation as one user's turn. A lone user message is just its text. Otherwise each message
// is a line "Role: text", and a last line "Assistant:" follows.
std::string Flattened(std::span<const v1::Message> messages);

}  // namespace drover
