// Tool use written into the text of messages, for a template or a program that cannot write it.
#pragma once

#include "daemon/chat/prompt/history.h"

namespace drover {

// Which parts of tool use are written as text.
struct Transcription {
  bool tools = false;    // Described in the system message.
  bool calls = false;    // In the assistant's content.
  bool results = false;  // As the user's messages.
};

History Transcribed(History history, const std::vector<Tool>& tools, const v1::ReplyFormat& format,
                    Transcription parts);

}  // namespace drover
