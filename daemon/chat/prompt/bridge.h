#pragma once

#include <string>
#include "daemon/chat/prompt/format.h"

namespace drover {

// The end of the previous turn, detokenized with control tokens included.
struct PreviousText {
  std::string prompt_tail;
  std::string completion;         // Without an end token.
  std::optional<int32_t> end_id;  // Absent if the turn was cut short.
};

// Bridging continues a conversation from the previous turn's exact token ids, instead of rendering
// and tokenizing the history again. Returns the text that must follow those ids for the model to
// read the messages of `next` and answer them. The text is cut from a rendering of a dummy turn
// followed by those messages, so it does not matter how the template would rewrite the real
// history. Fails for a template where this method is unreliable.
absl::StatusOr<RenderedPrompt> Bridge(const ChatFormat& format, const PreviousText& previous,
                                      const Conversation& next, absl::Time now);

}  // namespace drover
