// A request's prompt, grammar and reply rules, worked out before any worker is involved.
#pragma once

#include "config/settings.h"
#include "daemon/chat/prompt/bridge.h"
#include "daemon/service/request.h"

namespace drover {

struct Prepared {
  RenderedPrompt prompt;
  wire::Plan guidance;  // Only its reasoning and its grammars.
  std::vector<std::string> ignored;
  ReplyRules rules;
};

// The request's reasoning settings become chat template variables.
absl::StatusOr<Conversation> ConversationOf(const v1::ChatRequest& chat);

bool UsesTools(const v1::ChatRequest& chat);
bool RequiresCall(const v1::ToolChoice& choice);
bool Constrains(const v1::ResponseFormat& format);

// The request's reply rules, except where the reply starts. `tools` are those of its conversation.
absl::StatusOr<ReplyRules> RulesOf(const GenerateRequest& request, const std::vector<Tool>& tools,
                                   const ModelSettings& model, const ChatFormat& format);

// Slow: it parses JSON, renders the template and compiles schemas. `request` must have passed
// CheckRequest(). With `previous`, the prompt holds only the text that follows that turn.
absl::StatusOr<Prepared> PrepareRequest(const GenerateRequest& request,
                                        const PreviousText* previous, const ModelSettings& model,
                                        const ChatFormat& format, absl::Time now);

}  // namespace drover
