#include "daemon/chat/prompt/format.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

absl::StatusOr<jinja::Template> TemplateOf(const wire::ModelDescription& model) {
  if (model.chat_template().empty()) {
    return Failure(Reason::kUnsupported, "it has no chat template");
  }
  return jinja::Template::Parse(model.chat_template());
}

}  // namespace

ChatFormat::ChatFormat(const wire::ModelDescription& model,
                       const std::optional<ReasoningMarkers>& reasoning)
    : template_(TemplateOf(model)),
      markers_(model),
      end_ids_(model.end_ids().begin(), model.end_ids().end()) {
  const auto name = [&](const char* variable, bool present, int32_t id) {
    const wire::Marker* marker = present ? markers_.Find(id) : nullptr;
    special_tokens_.emplace_back(variable, jinja::Text(marker != nullptr ? marker->text() : ""));
  };
  name("bos_token", model.has_bos_id(), model.bos_id());
  name("eos_token", model.has_eos_id(), model.eos_id());

  learnt_ = AnalyzeTemplate(
      [&](const Conversation& conversation, const TemplateTraits& traits) {
        return Render(conversation, traits, absl::UnixEpoch()).value_or(jinja::Text()).bytes();
      },
      [&](std::string_view text) {
        // In the vocabulary only closing markers count: a lone opener could start an endless block.
        return absl::StrContains(model.chat_template(), text) ||
               (absl::StrContains(text, '/') &&
                std::ranges::count(model.markers(), text, &wire::Marker::text) > 0);
      });
  if (reasoning) learnt_.reasoning = *reasoning;

  std::string marks = learnt_.reasoning.open + learnt_.reasoning.close;
  for (const std::string_view marker : MarkersOf(learnt_.tool_format)) marks += marker;
  visible_ids_ = ControlIds(marks);
  for (const int32_t id : ControlIds(learnt_.turn_separators)) {
    if (std::ranges::count(end_ids_, id) + std::ranges::count(visible_ids_, id) == 0)
      end_ids_.push_back(id);
  }
}

std::vector<int32_t> ChatFormat::ControlIds(std::string_view text) const {
  const wire::Tokenize cut = markers_.Cut(jinja::Text(text));
  std::vector<int32_t> ids;
  for (const wire::Piece& piece : cut.pieces()) {
    if (piece.has_id() && markers_.Find(piece.id())->control()) ids.push_back(piece.id());
  }
  return ids;
}

absl::StatusOr<jinja::Text> ChatFormat::Render(const Conversation& conversation,
                                               const TemplateTraits& traits, absl::Time now) const {
  RETURN_IF_ERROR(status());
  ASSIGN_OR_RETURN(jinja::Entries variables, VariablesOf(conversation, traits));
  variables.insert(variables.end(), special_tokens_.begin(), special_tokens_.end());
  return template_->Render(variables, now);
}

absl::StatusOr<RenderedPrompt> ChatFormat::Prompt(const Conversation& conversation,
                                                  absl::Time now) const {
  ASSIGN_OR_RETURN(const jinja::Text text, Render(conversation, now));
  return PromptOf(text);
}

RenderedPrompt ChatFormat::PromptOf(const jinja::Text& text, int32_t after) const {
  RenderedPrompt prompt{text.bytes(), markers_.Cut(text, after)};
  const std::string_view trimmed = absl::StripTrailingAsciiWhitespace(text.bytes());
  const auto ends_in = [&](const std::string& marker) {
    return trimmed.ends_with(marker) &&
           !text.AnyUntrusted(trimmed.size() - marker.size(), trimmed.size());
  };
  // A prompt that ends with the closing marker has turned reasoning off.
  if (!ends_in(reasoning().close)) {
    prompt.reasoning.set_open(reasoning().open);
    prompt.reasoning.set_close(reasoning().close);
    prompt.reasoning.set_opened(ends_in(reasoning().open));
  }
  return prompt;
}

bool LacksBos(const wire::ModelDescription& model, std::span<const int32_t> ids) {
  return model.add_bos() && (ids.empty() || ids[0] != model.bos_id());
}

}  // namespace drover
