#include "daemon/service/text_request.h"

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "daemon/chat/prompt/flatten.h"
#include "daemon/chat/prompt/image_marks.h"
#include "daemon/chat/tools/call_writer.h"
#include "daemon/chat/tools/reply_grammar.h"
#include "daemon/service/continuation.h"
#include "daemon/service/plan.h"
#include "daemon/service/prepare.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// No tokenizer averages more bytes per token than this over a whole prompt.
constexpr int64_t kMostBytesPerToken = 12;

absl::Status CheckNeedsNoIds(const GenerateRequest& request, const std::string& model,
                             wire::Input input) {
  const v1::ChatRequest& chat = request.chat;
  const v1::Sampling& sampling = chat.sampling();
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
        {"continue_final_message", chat.continue_final_message() && input != wire::INPUT_PROMPT}}) {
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

// The worker fills in each image's URL.
OrderedJson ContentJson(const v1::Message& message) {
  if (message.parts().empty()) return message.content();
  OrderedJson parts = OrderedJson::array();
  const auto add_text = [&](const std::string& text) {
    if (!text.empty()) parts.push_back({{"type", "text"}, {"text", text}});
  };
  add_text(message.content());
  for (const v1::ContentPart& part : message.parts()) {
    add_text(part.text());
    if (part.has_image()) parts.push_back({{"type", "image_url"}, {"image_url", {{"url", ""}}}});
  }
  return parts;
}

v1::Message MessageOf(const ChatTurn& turn) {
  v1::Message message = MakeMessage(turn.role, "");
  for (const auto& [text, image] : SplitAtImages(turn.content)) {
    if (image) {
      message.add_parts()->mutable_image();
    } else {
      LastText(message) = text.bytes();
    }
  }
  return message;
}

std::string ChatBodyOf(const Conversation& conversation) {
  OrderedJson body;
  for (const v1::Message& message : conversation.messages) {
    OrderedJson& out = body["messages"].emplace_back(
        OrderedJson{{"role", message.role() == "developer" ? "system" : message.role()},
                    {"content", ContentJson(message)}});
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

void EscapeStrings(OrderedJson& json, const std::vector<std::string>& markers) {
  if (json.is_string()) json = WithMarkersEscaped(json.get<std::string>(), markers);
  if (json.is_array()) {
    for (OrderedJson& item : json) EscapeStrings(item, markers);
  } else if (json.is_object()) {
    OrderedJson escaped = OrderedJson::object();
    for (const auto& [key, value] : json.items())
      EscapeStrings(escaped[WithMarkersEscaped(key, markers)] = std::move(value), markers);
    json = std::move(escaped);
  }
}

void EscapeMarkers(const ModelSettings& settings, Conversation& conversation) {
  std::vector<std::string> markers = TagsOf(settings.chat_template);
  markers.insert(markers.end(), settings.profile.markers().begin(),
                 settings.profile.markers().end());
  if (!conversation.tools.empty()) {
    markers.insert(markers.end(),
                   {"<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"});
  }
  if (settings.profile.vision())
    markers.insert(markers.end(), {"<__media", "<image", "<start_of_image>", "[img-", "[IMG"});
  const auto escape = [&](std::string* text) { *text = WithMarkersEscaped(*text, markers); };
  for (v1::Message& message : conversation.messages) {
    for (std::string* text : {message.mutable_content(), message.mutable_reasoning(),
                              message.mutable_name(), message.mutable_tool_call_id()})
      escape(text);
    for (v1::ContentPart& part : *message.mutable_parts()) {
      if (part.has_text()) escape(part.mutable_text());
    }
    for (v1::ToolCall& made : *message.mutable_tool_calls()) {
      escape(made.mutable_id());
      escape(made.mutable_name());
      // Parsed first, since a JSON escape could spell a marker.
      OrderedJson arguments = RepairedArguments(made.arguments());
      EscapeStrings(arguments, markers);
      made.set_arguments(SpacedJson(arguments));
    }
  }
  for (Tool& tool : conversation.tools) {
    escape(&tool.description);
    EscapeStrings(tool.parameters, markers);
  }
}

// No grammar holds the model to `tool_choice`, so the prompt must.
void AskForCalls(const ReplyRules& rules, Conversation& conversation) {
  conversation.tools = rules.tools;
  if (rules.requires_call && !conversation.continues)
    conversation.messages.push_back(MakeMessage("user", "Reply by calling a function."));
}

absl::Status AddMessages(Conversation conversation, const ModelSettings& settings,
                         wire::Input input, const ChatFormat& format, absl::Time now,
                         TextRequest& prepared) {
  AskForCalls(prepared.rules, conversation);
  EscapeMarkers(settings, conversation);
  if (input == wire::INPUT_PROMPT) {
    ASSIGN_OR_RETURN(const RenderedPrompt prompt,
                     WithParam(format.Prompt(conversation, now), "messages"));
    prepared.call.set_text(prompt.text);
    prepared.rules.start = prompt.start;
    return absl::OkStatus();
  }
  if (!conversation.tools.empty()) {
    const History history =
        WithoutRepeats(Transcribed(ReadHistory(conversation.messages), conversation.tools,
                                   format.reply_format(), {true, true, true}));
    conversation.messages.clear();
    for (const ChatTurn& turn : history) conversation.messages.push_back(MessageOf(turn));
  }
  prepared.call.set_text(input == wire::INPUT_BODY ? ChatBodyOf(conversation)
                                                   : Flattened(conversation.messages));
  prepared.rules.start = ReplyStart::kMayReason;
  // The worker puts these around the reasoning that a server sends apart.
  wire::Reasoning& reasoning = *prepared.call.mutable_plan()->mutable_reasoning();
  reasoning.set_open(format.reply_format().reasoning_open());
  reasoning.set_close(format.reply_format().reasoning_close());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TextRequest> PrepareTextRequest(const GenerateRequest& request, bool seed_given,
                                               const ModelSettings& settings,
                                               const wire::ModelDescription& model,
                                               const ChatFormat& format) {
  RETURN_IF_ERROR(CheckNeedsNoIds(request, settings.name, model.input()));
  ASSIGN_OR_RETURN(Conversation conversation, ConversationOf(request.chat));
  TextRequest prepared{.ignored =
                           IgnoredSettings(request, seed_given, settings.profile, model.input())};
  ASSIGN_OR_RETURN(prepared.rules, RulesOf(request, conversation.tools, settings, format));
  prepared.rules.unconstrained = true;
  // The grammar goes unused, but building it finds the schemas that cannot be checked.
  Grammar unused;
  for (std::string& part : AddReply(unused, *format.syntax(), prepared.rules.tools, {}).ignored)
    prepared.ignored.push_back(std::move(part));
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
    RETURN_IF_ERROR(AddMessages(std::move(conversation), settings, model.input(), format,
                                TemplateTime(request.continuation.choices()), prepared));
  }
  // A vendor's server knows its own context size, and reports an overflow itself.
  if (const size_t bytes = prepared.call.text().size();
      model.input() != wire::INPUT_BODY &&
      std::cmp_greater(bytes, model.context() * kMostBytesPerToken)) {
    return WithParam(
        Failure(Reason::kPromptTooLong, "the prompt exceeds the context window: it has about ",
                wire::EstimateTokens(bytes), " tokens, and the model's context holds ",
                model.context(), "; shorten it"),
        request.raw ? "prompt" : "messages");
  }
  return prepared;
}

}  // namespace drover
