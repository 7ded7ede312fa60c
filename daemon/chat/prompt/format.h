#pragma once

#include <optional>
#include <vector>

#include <algorithm>
#include <span>
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daemon/chat/jinja/template.h"
#include "daemon/chat/prompt/markers.h"
#include "daemon/chat/prompt/template_traits.h"

namespace drover {

struct RenderedPrompt {
  std::string text;
  wire::Tokenize pieces;
  wire::Reasoning reasoning;  // Without a budget.
};

// One model's chat template, and what was learnt from it about reasoning, tool calls and end
// tokens. Immutable, and safe on any thread.
class ChatFormat {
 public:
  // `reasoning` overrides the reasoning markers that are detected from the template.
  explicit ChatFormat(const wire::ModelDescription& model,
                      const std::optional<ReasoningMarkers>& reasoning = std::nullopt);

  // An error if the model cannot chat, because its template is missing or does not parse.
  const absl::Status& status() const { return template_.status(); }

  // The prompt that asks for the assistant's next turn.
  absl::StatusOr<RenderedPrompt> Prompt(const Conversation& conversation, absl::Time now) const;
  // The two steps of Prompt(), for callers that need to slice the rendered text in between.
  absl::StatusOr<jinja::Text> Render(const Conversation& conversation, absl::Time now) const {
    return Render(conversation, learnt_.traits, now);
  }
  RenderedPrompt PromptOf(const jinja::Text& text, int32_t after = Markers::kAtStart) const;

  bool IsEnd(int32_t id) const { return std::ranges::count(end_ids_, id) > 0; }
  const Markers& markers() const { return markers_; }

  ToolFormat tool_format() const { return learnt_.tool_format; }
  const ReasoningMarkers& reasoning() const { return learnt_.reasoning; }
  // The model's end ids, and the control tokens with which its template closes the assistant's
  // turn and opens the next.
  const std::vector<int32_t>& end_ids() const { return end_ids_; }
  // The control tokens in the reasoning and tool call markers. Their text must stay in the output
  // so that it can be parsed.
  const std::vector<int32_t>& visible_ids() const { return visible_ids_; }

 private:
  absl::StatusOr<jinja::Text> Render(const Conversation& conversation, const TemplateTraits& traits,
                                     absl::Time now) const;
  std::vector<int32_t> ControlIds(std::string_view text) const;

  absl::StatusOr<jinja::Template> template_;
  Markers markers_;
  jinja::Entries special_tokens_;
  TemplateAnalysis learnt_;
  std::vector<int32_t> end_ids_;
  std::vector<int32_t> visible_ids_;
};

// Whether the model requires a leading BOS token that `ids` does not have.
bool LacksBos(const wire::ModelDescription& model, std::span<const int32_t> ids);

}  // namespace drover
