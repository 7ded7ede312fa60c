#include "daemon/service/model_defaults.h"

#include <algorithm>

#include "daemon/chat/json/json.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

void AddSamplingDefaults(const v1::Sampling& configured, const wire::ModelDescription& model,
                         v1::Sampling& sampling) {
  for (const SamplingField& field : SamplingFields()) {
    std::optional<double> value = field.Get(configured);
    if (!value) value = RecommendedValue(field, model);
    if (value && !field.Get(sampling)) field.Set(sampling, *value);
  }
  if (configured.has_max_tokens() && !sampling.has_max_tokens())
    sampling.set_max_tokens(std::max(configured.max_tokens(), sampling.min_tokens()));
}

void AddSystemPrompt(const std::string& prompt, v1::ChatRequest& chat) {
  const auto instructs = [](const v1::Message& message) {
    return message.role() == "system" || message.role() == "developer";
  };
  // With `previous`, the conversation has already begun.
  if (prompt.empty() || chat.has_previous() || std::ranges::any_of(chat.messages(), instructs))
    return;
  v1::Message& message = *chat.add_messages();
  message.set_role("system");
  message.set_content(prompt);
  auto& messages = *chat.mutable_messages();
  std::rotate(messages.pointer_begin(), messages.pointer_end() - 1, messages.pointer_end());
}

absl::Status AddTemplateArguments(const std::string& configured, v1::ChatRequest& chat) {
  if (configured.empty()) return absl::OkStatus();
  constexpr std::string_view kParam = "template_arguments";
  ASSIGN_OR_RETURN(OrderedJson arguments, ParseObject(configured, kParam));
  ASSIGN_OR_RETURN(const OrderedJson own,
                   WithParam(ParseObject(chat.template_arguments(), kParam), kParam));
  // A request can also set these two through fields of its own.
  if (!chat.reasoning_effort().empty()) arguments.erase("reasoning_effort");
  if (!chat.reasoning_effort().empty() || chat.has_reasoning_budget())
    arguments.erase("enable_thinking");
  arguments.update(own);
  chat.set_template_arguments(Dump(arguments));
  return absl::OkStatus();
}

}  // namespace

std::optional<double> RecommendedValue(const SamplingField& field,
                                       const wire::ModelDescription& model) {
  const std::optional<double> value = field.Get(model.sampling());
  return value >= field.low && value <= field.high ? value : std::nullopt;
}

absl::Status AddModelDefaults(const ModelSettings& settings, const wire::ModelDescription& model,
                              GenerateRequest& request) {
  // A reply that is continued keeps the defaults that it began with.
  if (!request.continuation.has_start())
    AddSamplingDefaults(settings.sampling, model, *request.chat.mutable_sampling());
  if (request.raw) return absl::OkStatus();
  AddSystemPrompt(settings.system_prompt, request.chat);
  return AddTemplateArguments(settings.template_arguments, request.chat);
}

}  // namespace drover
