// All that a request asks of a model, worked out before any worker is involved.
#pragma once

#include "config/settings.h"
#include "daemon/chat/prompt/bridge.h"
#include "daemon/service/request.h"

namespace drover {

struct Prepared {
  RenderedPrompt prompt;
  std::string grammar;  // Empty if the answer is free.
  ReplyRules rules;
};

// Its settings for reasoning become variables of the template.
absl::StatusOr<Conversation> ConversationOf(const v1::ChatRequest& chat,
                                            const std::vector<Tool>& tools);

// All of the rules but those for tools.
ReplyRules TextRules(const v1::ChatRequest& chat, const ModelSettings& model);

// Slow: it parses JSON, renders the template and compiles schemas. `request` has passed
// CheckRequest(). With `previous`, the prompt is only what follows that turn.
absl::StatusOr<Prepared> PrepareRequest(const GenerateRequest& request,
                                        const PreviousText* previous, const ModelSettings& model,
                                        const ChatFormat& format, absl::Time now);

}  // namespace drover
