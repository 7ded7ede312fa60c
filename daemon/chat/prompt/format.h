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

// How one model wants its prompts and marks its replies. Immutable, and safe on any thread.
class ChatFormat {
 public:
  // `reasoning` replaces the markers that would be learnt.
  explicit ChatFormat(const wire::ModelDescription& model,
                      const std::optional<ReasoningMarkers>& reasoning = std::nullopt);

  // Why the model cannot chat: it has no template, or one that does not parse.
  const absl::Status& status() const { return template_.status(); }

  // The prompt that asks for the assistant's next turn.
  absl::StatusOr<RenderedPrompt> Prompt(const Conversation& conversation, absl::Time now) const;
  // Its two steps, for those who take a rendered text apart.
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
  // The control tokens in the markers of reasoning and of calls.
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

// Whether the model wants the BOS token first, and it is not there yet.
bool LacksBos(const wire::ModelDescription& model, std::span<const int32_t> ids);

}  // namespace drover
