#include "daemon/service/text_request.h"

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "daemon/chat/prompt/flatten.h"
#include "daemon/service/plan.h"
#include "daemon/service/prepare.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// No tokenizer averages more bytes per token than this over a whole prompt.
constexpr int64_t kMostBytesPerToken = 12;

absl::Status CheckNeedsNoIds(const GenerateRequest& request, const std::string& model) {
  const v1::ChatRequest& chat = request.chat;
  const v1::Sampling& sampling = chat.sampling();
  const bool tools = !chat.tools().empty() && chat.tool_choice().mode() != v1::TOOL_MODE_NONE;
  for (const auto& [param, used] :
       {std::pair("prompt", request.raw && !request.raw->ids.empty()),
        {"previous", chat.has_previous()},
        {"return_token_ids", chat.return_token_ids()},
        {"logprobs", sampling.logprobs() || sampling.top_logprobs() > 0},
        {"logit_bias", !sampling.logit_bias().empty()},
        {"stop_token_ids", !sampling.stop_token_ids().empty()},
        {"min_tokens", sampling.min_tokens() > 0},
        {"ignore_eos", sampling.ignore_eos()},
        {"response_format", Constrains(chat.response_format())},
        {"tools", tools}}) {
    if (!used) continue;
    return WithParam(Failure(Reason::kUnsupported, "model ", Quoted(model), " cannot take `", param,
                             param == std::string_view("prompt") ? "` as ids" : "`",
                             ": it runs in a vendor's program, which only takes and gives text"),
                     param);
  }
  return absl::OkStatus();
}

std::vector<std::string> IgnoredSettings(const GenerateRequest& request, bool seed_given,
                                         const wire::Profile& profile, wire::Input input) {
  const v1::ChatRequest& chat = request.chat;
  const v1::Sampling& s = chat.sampling();
  const bool no_template = input == wire::INPUT_TURN;
  std::vector<std::string> ignored;
  for (const auto& [name, given] :
       {std::pair("temperature", s.has_temperature()),
        {"top_k", s.has_top_k()},
        {"top_p", s.has_top_p()},
        {"min_p", s.has_min_p()},
        {"repeat_penalty", s.has_repeat_penalty()},
        {"repeat_window", s.has_repeat_window()},
        {"presence_penalty", s.has_presence_penalty()},
        {"frequency_penalty", s.has_frequency_penalty()},
        {"seed", seed_given},
        {"cache", request.head.cache.off() || !request.head.cache.salt().empty()},
        {"reasoning_budget", chat.has_reasoning_budget()},
        {"reasoning_effort", no_template && !chat.reasoning_effort().empty()},
        {"template_arguments",
         no_template && !chat.template_arguments().empty() && chat.template_arguments() != "{}"}}) {
    if (given && std::ranges::count(profile.sampling(), name) == 0) ignored.emplace_back(name);
  }
  return ignored;
}

std::string ChatBodyOf(const Conversation& conversation) {
  OrderedJson body;
  for (const v1::Message& message : conversation.messages) {
    OrderedJson& out = body["messages"].emplace_back(
        OrderedJson{{"role", message.role() == "developer" ? "system" : message.role()},
                    {"content", message.content()}});
    if (message.role() == "tool") out["tool_call_id"] = message.tool_call_id();
    for (const v1::ToolCall& call : message.tool_calls()) {
      out["tool_calls"].push_back(
          {{"id", call.id()},
           {"type", "function"},
           {"function", {{"name", call.name()}, {"arguments", call.arguments()}}}});
    }
  }
  if (!conversation.arguments.empty()) body["chat_template_kwargs"] = conversation.arguments;
  return Dump(body);
}

absl::Status AddMessages(const v1::ChatRequest& chat, const ModelSettings& settings,
                         wire::Input input, const ChatFormat& format, wire::Generate& call) {
  ASSIGN_OR_RETURN(Conversation conversation, ConversationOf(chat, {}));
  std::vector<std::string> markers = TagsOf(settings.chat_template);
  markers.insert(markers.end(), settings.profile.markers().begin(),
                 settings.profile.markers().end());
  const auto escape = [&](std::string* text) { *text = WithMarkersEscaped(*text, markers); };
  for (v1::Message& message : conversation.messages) {
    for (std::string* text : {message.mutable_content(), message.mutable_reasoning(),
                              message.mutable_name(), message.mutable_tool_call_id()})
      escape(text);
    for (v1::ToolCall& made : *message.mutable_tool_calls()) {
      for (std::string* text : {made.mutable_id(), made.mutable_name(), made.mutable_arguments()})
        escape(text);
    }
  }
  wire::Reasoning& reasoning = *call.mutable_plan()->mutable_reasoning();
  if (input == wire::INPUT_PROMPT) {
    ASSIGN_OR_RETURN(const RenderedPrompt prompt,
                     WithParam(format.Prompt(conversation, absl::Now()), "messages"));
    call.set_text(prompt.text);
    reasoning = prompt.reasoning;
  } else {
    call.set_text(input == wire::INPUT_BODY ? ChatBodyOf(conversation)
                                            : Flattened(conversation.messages));
    const bool named = !format.reasoning().close.empty();
    reasoning.set_open(named ? format.reasoning().open : "<think>");
    reasoning.set_close(named ? format.reasoning().close : "</think>");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TextRequest> PrepareTextRequest(const GenerateRequest& request, bool seed_given,
                                               const ModelSettings& settings,
                                               const wire::ModelDescription& model,
                                               const ChatFormat& format) {
  RETURN_IF_ERROR(CheckNeedsNoIds(request, settings.name));
  TextRequest prepared{
      .rules = TextRules(request.chat, settings),
      .ignored = IgnoredSettings(request, seed_given, settings.profile, model.input())};
  // The prompt's token count is only an estimate, so it is not subtracted from the reply's limit.
  ASSIGN_OR_RETURN(*prepared.call.mutable_plan(),
                   MakePlan(request.chat.sampling(), 0, model, format));
  if (request.raw) {
    // A raw prompt may contain special tokens, but not the profile's markers, which are used to
    // find the reply in the program's output.
    for (const std::string& marker : settings.profile.markers()) {
      if (absl::StrContains(request.raw->text, marker))
        return BadParam("prompt", "may not hold ", Quoted(marker), " for this model");
    }
    prepared.call.set_text(request.raw->text);
  } else {
    RETURN_IF_ERROR(AddMessages(request.chat, settings, model.input(), format, prepared.call));
  }
  // A vendor's server knows its own context size, and reports an overflow itself.
  if (const size_t bytes = prepared.call.text().size();
      model.input() != wire::INPUT_BODY &&
      std::cmp_greater(bytes, model.context() * kMostBytesPerToken)) {
    return WithParam(
        Failure(Reason::kPromptTooLong, "the prompt has about ", wire::EstimateTokens(bytes),
                " tokens, and the model's context holds ", model.context(), "; shorten it"),
        request.raw ? "prompt" : "messages");
  }
  return prepared;
}

}  // namespace drover
