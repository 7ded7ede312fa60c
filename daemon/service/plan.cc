#include "daemon/service/plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "config/sampling.h"
#include "config/settings.h"
#include "daemon/service/prepare.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxMessages = 10'000;

constexpr int kMaxBiases = 4096;
constexpr double kBan = -100;

absl::Status CheckChat(const v1::ChatRequest& chat) {
  RETURN_IF_ERROR(InRange("messages", chat.messages_size(), 1, kMaxMessages, "items"));
  for (int i = 0; i < chat.messages_size(); ++i) {
    const v1::Message& message = chat.messages(i);
    if (std::ranges::count(kRoles, message.role()) == 0) {
      return BadParam(absl::StrCat("messages[", i, "].role"), "must be one of ",
                      absl::StrJoin(kRoles, ", "), ", not ", Quoted(message.role()));
    }
    RETURN_IF_ERROR(InRange(absl::StrCat("messages[", i, "].tool_calls"), message.tool_calls_size(),
                            0, 1024, "items"));
  }
  RETURN_IF_ERROR(InRange<int>("tool_choice.mode", chat.tool_choice().mode(), v1::ToolMode_MIN,
                               v1::ToolMode_MAX));
  if (chat.has_previous() &&
      (chat.previous().prompt_ids().empty() || chat.previous().completion_ids().empty())) {
    return BadParam("previous", "must have the ids of a prompt and of its completion");
  }
  if (chat.continue_final_message()) {
    const v1::Message& last = *chat.messages().rbegin();
    if (last.role() != "assistant" || !last.tool_calls().empty() || chat.has_previous()) {
      return BadParam(
          "continue_final_message",
          "needs a last message that is the assistant's, with no tool calls, and no `previous`");
    }
    if ((Constrains(chat.response_format()) || RequiresCall(chat.tool_choice())) &&
        (!last.content().empty() || !last.parts().empty())) {
      return BadParam("continue_final_message",
                      "cannot continue an answer under a response format or a required tool call");
    }
  }
  return InRange("reasoning_budget", chat.reasoning_budget(), 0, kAnyCount);
}

absl::Status CheckSampling(const v1::Sampling& s) {
  for (const SamplingField& field : SamplingFields()) {
    const double value = field.Get(s).value_or(field.default_value);
    RETURN_IF_ERROR(field.is_integer() ? InRange(field.name, static_cast<int>(value),
                                                 static_cast<int>(field.low), kAnyCount)
                                       : InRange(field.name, value, field.low, field.high));
  }
  if (s.has_max_tokens()) RETURN_IF_ERROR(InRange("max_tokens", s.max_tokens(), 1, kAnyCount));
  RETURN_IF_ERROR(
      InRange("min_tokens", s.min_tokens(), 0, s.has_max_tokens() ? s.max_tokens() : kAnyCount));
  RETURN_IF_ERROR(InRange("stop_token_ids", s.stop_token_ids_size(), 0, kMaxStops, "ids"));
  RETURN_IF_ERROR(InRange("top_logprobs", s.top_logprobs(), 0, 20));
  if (s.top_logprobs() > 0 && s.has_logprobs() && !s.logprobs()) {
    return BadParam("top_logprobs", "is set, but logprobs is false");
  }
  RETURN_IF_ERROR(InRange("logit_bias", s.logit_bias_size(), 0, kMaxBiases, "entries"));
  for (const auto& [id, bias] : s.logit_bias()) {
    RETURN_IF_ERROR(InRange(absl::StrCat("logit_bias[", id, "]"), bias, -100.0, 100.0));
  }
  RETURN_IF_ERROR(InRange("stop", s.stop_size(), 0, kMaxStops, "strings"));
  for (const std::string& stop : s.stop()) {
    RETURN_IF_ERROR(InRange<size_t>("stop", stop.size(), 1, kMaxStopBytes, "bytes in each string"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRequest(const GenerateRequest& request) {
  if (!request.raw) RETURN_IF_ERROR(CheckChat(request.chat));
  RETURN_IF_ERROR(CheckImages(request.chat, request.image_names));
  if (request.raw && !request.raw->ids.empty() && !request.raw->text.empty())
    return BadParam("prompt", "must be given as text or as ids, not both");
  return CheckSampling(request.chat.sampling());
}

absl::Status CheckTokenIds(std::span<const int32_t> ids, std::string_view param,
                           const wire::ModelDescription& model) {
  for (const int32_t id : ids) {
    if (id >= 0 && id < model.vocabulary_size()) continue;
    return BadParam(param, "has the token id ", id, ", but this model's are from 0 to ",
                    model.vocabulary_size() - 1);
  }
  return absl::OkStatus();
}

absl::Status CheckPromptFits(int64_t tokens, const wire::ModelDescription& model) {
  if (tokens == 0) return Failure(Reason::kInvalidArgument, "the prompt is empty");
  if (tokens < model.context()) return absl::OkStatus();
  return Failure(Reason::kPromptTooLong, "the prompt exceeds the context window: it has ", tokens,
                 " tokens, and the model's context holds ", model.context(),
                 " with the reply; shorten the prompt, or raise the model's `context`");
}

absl::StatusOr<wire::Plan> MakePlan(v1::Sampling s, int prompt_tokens,
                                    const wire::ModelDescription& model, const ChatFormat& format) {
  const int room = model.context() - prompt_tokens;
  for (const SamplingField& field : SamplingFields())
    field.Set(s, field.Get(s).value_or(field.default_value));
  wire::Plan plan;
  plan.set_temperature(static_cast<float>(s.temperature()));
  plan.set_top_k(s.top_k());
  plan.set_top_p(static_cast<float>(s.top_p()));
  plan.set_min_p(static_cast<float>(s.min_p()));
  plan.set_repeat_penalty(static_cast<float>(s.repeat_penalty()));
  plan.set_repeat_window(s.repeat_window());
  plan.set_presence_penalty(static_cast<float>(s.presence_penalty()));
  plan.set_frequency_penalty(static_cast<float>(s.frequency_penalty()));
  plan.set_seed(s.seed());
  plan.set_max_tokens(s.has_max_tokens() ? std::min(s.max_tokens(), room) : room);
  plan.set_min_tokens(s.min_tokens());
  plan.set_postpones_end(s.min_tokens() > 0 || s.ignore_eos());
  RETURN_IF_ERROR(CheckTokenIds(s.stop_token_ids(), "stop_token_ids", model));
  *plan.mutable_end_ids() = s.stop_token_ids();
  plan.mutable_end_ids()->Add(format.end_ids().begin(), format.end_ids().end());
  plan.mutable_visible_ids()->Assign(format.visible_ids().begin(), format.visible_ids().end());
  plan.mutable_turn_ids()->Assign(format.turn_ids().begin(), format.turn_ids().end());
  plan.set_logprobs(s.logprobs() || s.top_logprobs() > 0);
  plan.set_top_logprobs(s.top_logprobs());
  std::map<int32_t, double> biases(s.logit_bias().begin(), s.logit_bias().end());
  for (const int32_t id : format.end_ids()) {
    if (s.ignore_eos() && std::ranges::count(s.stop_token_ids(), id) == 0) biases[id] = kBan;
  }
  std::set<int32_t> banned;
  if (s.min_tokens() > 0) banned.insert(plan.end_ids().begin(), plan.end_ids().end());
  for (const auto& [id, amount] : biases) {
    RETURN_IF_ERROR(CheckTokenIds({&id, 1}, "logit_bias", model));
    wire::Bias& bias = *plan.add_biases();
    bias.set_id(id);
    bias.set_bias(amount == kBan ? -std::numeric_limits<float>::infinity()
                                 : static_cast<float>(amount));
    if (amount == kBan) banned.insert(id);
  }
  if (!banned.empty() && std::ssize(banned) == model.vocabulary_size())
    return BadParam("logit_bias", "bans every token");
  return plan;
}

}  // namespace drover
