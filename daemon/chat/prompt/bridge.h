#pragma once

#include <string>
#include "daemon/chat/prompt/format.h"

namespace drover {

// The last turn's ids as text, control tokens included.
struct PreviousText {
  std::string prompt_tail;
  std::string completion;         // Without an end token.
  std::optional<int32_t> end_id;  // Absent if the turn was cut short.
};

// What must follow the last turn's ids for the model to read the messages of `next`, and answer
// them. It is taken from the template's rendering of a made-up turn with those messages after it,
// so it does not matter what the template would do to the real history. Where that cannot be
// trusted, it fails.
absl::StatusOr<RenderedPrompt> Bridge(const ChatFormat& format, const PreviousText& previous,
                                      const Conversation& next, absl::Time now);

}  // namespace drover
