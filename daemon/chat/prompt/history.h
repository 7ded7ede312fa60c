// A conversation's messages, and the repairs that make a chat template accept what clients send.
#pragma once

#include <string>
#include <vector>

#include "daemon/chat/jinja/text.h"
#include "daemon/chat/tools/tool.h"

namespace drover {

// A message whose content may mix the request's text with markers of our own.
struct ChatTurn {
  std::string role;
  jinja::Text content;
  std::string reasoning;
  std::vector<PastCall> calls;
  // For a tool's result: the id and the name of its call.
  std::string call_id;
  std::string name;

  // Adds a paragraph to the content.
  void Append(const jinja::Text& more, std::string_view gap = "\n\n");
};
using History = std::vector<ChatTurn>;

// Puts a mark in the content for each image. Gives each call an id and an object of arguments, and
// each result the id and name of its call.
History ReadHistory(const std::vector<v1::Message>& messages);

enum class CallIds {
  kAny,
  kShort,  // Nine letters and digits.
  kNamed,  // "functions.NAME:NUMBER".
};
void RenameCalls(CallIds style, History& history);

// Gives each call a turn of its own, followed by its result.
History WithOneCallEach(History history);

// The form that the strictest templates demand. After any system messages, the user and the
// assistant take turns, none of the assistant's is empty, and results follow their calls, one each.
History Alternating(History history);

// Joins all system messages into the first.
void MergeSystemTurns(History& history);
// Joins neighbouring messages of one role, unless they are results or calls.
History WithoutRepeats(History history);

}  // namespace drover
