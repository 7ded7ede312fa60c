// Learns how a chat template behaves by rendering small test conversations, with no model-specific
// code.
#pragma once

#include <functional>
#include <string>

#include "daemon/chat/prompt/conversation.h"

namespace drover {

// Renders a conversation; empty if the template fails on it.
using TryRender = std::function<std::string(const Conversation&, const TemplateTraits&)>;

struct ReasoningMarkers {
  std::string open;
  std::string close;  // Empty if the model does not reason.
};

struct TemplateAnalysis {
  TemplateTraits traits;
  ToolFormat tool_format = ToolFormat::kNone;
  ReasoningMarkers reasoning;
  // What the template writes from the end of the assistant's turn to the next turn's text.
  std::string turn_separators;
};

// `mentions` says whether a marker appears in the template's source or in the vocabulary.
TemplateAnalysis AnalyzeTemplate(const TryRender& render,
                                 const std::function<bool(std::string_view)>& mentions);

}  // namespace drover
