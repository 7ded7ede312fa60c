#include "daemon/chat/format.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "status/failure.h"
#include "status/macros.h"

namespace drover {
namespace {

absl::StatusOr<jinja::Template> TemplateOf(const wire::ModelDescription& model) {
  if (model.chat_template().empty()) {
    return Failure(Reason::kUnsupported,
                   "it has no chat template; send it a raw prompt with Complete, or use an "
                   "instruction-tuned model");
  }
  return jinja::Template::Parse(model.chat_template());
}

}  // namespace

ChatFormat::ChatFormat(const wire::ModelDescription& model)
    : template_(TemplateOf(model)),
      markers_(model),
      knows_developer_(absl::StrContains(model.chat_template(), "'developer'") ||
                       absl::StrContains(model.chat_template(), "\"developer\"")),
      end_ids_(model.end_ids().begin(), model.end_ids().end()) {
  const auto name = [&](const char* variable, bool present, int32_t id) {
    const wire::Marker* marker = present ? markers_.Find(id) : nullptr;
    special_tokens_.emplace_back(variable, jinja::Text(marker != nullptr ? marker->text() : ""));
  };
  name("bos_token", model.has_bos_id(), model.bos_id());
  name("eos_token", model.has_eos_id(), model.eos_id());
  LearnTurnEnds();
}

absl::StatusOr<jinja::Text> ChatFormat::Render(std::span<const ChatMessage> messages,
                                               absl::Time now) const {
  RETURN_IF_ERROR(status());
  jinja::Items list;
  for (const ChatMessage& message : messages) {
    const bool unknown = message.role == "developer" && !knows_developer_;
    list.emplace_back(jinja::Entries{{"role", jinja::Text(unknown ? "system" : message.role)},
                                     {"content", jinja::Text(message.content, /*foreign=*/true)}});
  }
  jinja::Entries variables = special_tokens_;
  variables.emplace_back("messages", std::move(list));
  variables.emplace_back("add_generation_prompt", true);
  variables.emplace_back("tools", jinja::Value::None());
  variables.emplace_back("documents", jinja::Value::None());
  return template_->Render(variables, now);
}

absl::StatusOr<wire::Tokenize> ChatFormat::Prompt(std::span<const ChatMessage> messages,
                                                  absl::Time now) const {
  ASSIGN_OR_RETURN(const jinja::Text prompt, Render(messages, now));
  return markers_.Cut(prompt);
}

void ChatFormat::LearnTurnEnds() {
  const std::vector<ChatMessage> probe = {
      {"user", "Question"}, {"assistant", "DroverAnswer"}, {"user", "DroverFollowUp"}};
  const absl::StatusOr<jinja::Text> text = Render(probe, absl::UnixEpoch());
  if (!text.ok()) return;
  const size_t answer = text->bytes().find(probe[1].content);
  const size_t follow_up = text->bytes().find(probe[2].content, answer);
  if (follow_up == std::string::npos) return;
  const wire::Tokenize seam = markers_.Cut(text->Slice(answer, follow_up));
  for (const wire::Piece& piece : seam.pieces()) {
    if (piece.has_id() && markers_.Find(piece.id())->control() &&
        std::ranges::count(end_ids_, piece.id()) == 0) {
      end_ids_.push_back(piece.id());
    }
  }
}

void AddBos(const wire::ModelDescription& model, std::vector<int32_t>& ids) {
  if (model.add_bos() && (ids.empty() || ids[0] != model.bos_id()))
    ids.insert(ids.begin(), model.bos_id());
}

}  // namespace drover
