// Messages for engines that take text, not token ids.
#pragma once

#include <span>
#include <string>
#include <vector>
#include "drover/v1/generation.pb.h"

namespace drover {

// Prevents special-token injection. A vendor's tokenizer cannot be told which bytes come from a
// message, and would turn a special token's text there into that token. So this inserts a space
// after the first character of each marker, and removes control characters. The markers are "<|",
// "<｜", the usual tags of other model families, and `more`.
std::string WithMarkersEscaped(std::string_view text, const std::vector<std::string>& more);

// The tags in a chat template, such as "<start_of_turn>" and "[INST]".
std::vector<std::string> TagsOf(std::string_view chat_template);

// Flattens a conversation into one user turn. A lone user message is just its text. Otherwise each
// message is a line "Role: text", followed by a last line "Assistant:".
std::string Flattened(std::span<const v1::Message> messages);

}  // namespace drover
