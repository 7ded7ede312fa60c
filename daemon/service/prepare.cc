#include "daemon/service/prepare.h"

#include <algorithm>
#include <random>
#include <set>

#include "daemon/chat/grammar/schema.h"
#include "daemon/chat/tools/call_grammar.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

bool RequiresCall(const v1::ToolChoice& choice) {
  return choice.mode() == v1::TOOL_MODE_REQUIRED || !choice.name().empty();
}

absl::Status ChooseTools(const v1::ChatRequest& chat, const ChatFormat& format, ReplyRules& rules) {
  const v1::ToolChoice& choice = chat.tool_choice();
  ASSIGN_OR_RETURN(rules.tools, ReadTools(chat.tools()));
  if (choice.mode() == v1::TOOL_MODE_NONE) rules.tools.clear();
  if (!choice.name().empty() && std::ranges::count(rules.tools, choice.name(), &Tool::name) == 0) {
    return BadParam("tool_choice", "names ", Quoted(choice.name()),
                    ", which is not among the tools in use");
  }
  if (rules.tools.empty()) {
    return RequiresCall(choice) ? BadParam("tool_choice", "requires a call, but there are no tools")
                                : absl::OkStatus();
  }
  rules.tool_format = format.tool_format();
  rules.one_call = !choice.name().empty() || (choice.has_parallel() && !choice.parallel());
  rules.first_call_id = uint64_t{std::random_device()()} << 31 ^ std::random_device()();
  return absl::OkStatus();
}

absl::StatusOr<std::string> AddAnswer(Grammar& grammar, const v1::ResponseFormat& wanted) {
  if (wanted.has_regex()) return AddRegex(grammar, wanted.regex(), "regex");
  if (wanted.has_choices()) {
    std::vector<std::string> texts;
    for (const std::string& text : wanted.choices().texts())
      texts.push_back(Grammar::Literal(text));
    if (texts.empty()) return Failure(Reason::kInvalidArgument, "the list of choices is empty");
    return grammar.AnyOf(texts);
  }
  ASSIGN_OR_RETURN(const OrderedJson schema,
                   ParseJson(wanted.json_object() ? R"({"type": "object"})" : wanted.json_schema(),
                             "json_schema"));
  return AddSchema(grammar, schema, "json_schema");
}

absl::StatusOr<std::string> GrammarOf(const v1::ChatRequest& chat, const ReplyRules& rules) {
  const v1::ResponseFormat& wanted = chat.response_format();
  const bool required = RequiresCall(chat.tool_choice());
  if (wanted.has_grammar()) {
    const std::string& text = wanted.grammar();
    if (!rules.tools.empty())
      return Failure(Reason::kInvalidArgument, "a raw grammar cannot be combined with tools");
    if (text.empty() || text.size() > kMaxGrammarBytes || text.find('\0') != std::string::npos) {
      return Failure(Reason::kInvalidArgument, "the grammar must be 1 byte to 4 MiB of text");
    }
    return text;
  }
  if (!required && !Constrains(wanted)) return "";

  // With both a response format and tools, the model chooses between an answer and tool calls.
  Grammar grammar;
  std::vector<std::string> choices;
  if (!required) {
    ASSIGN_OR_RETURN(choices.emplace_back(), AddAnswer(grammar, wanted));
  }
  if (!rules.tools.empty()) {
    std::vector<Tool> tools = rules.tools;
    const std::string& only = chat.tool_choice().name();
    std::erase_if(tools, [&](const Tool& tool) { return !only.empty() && tool.name != only; });
    ASSIGN_OR_RETURN(
        choices.emplace_back(),
        WithParam(AddCallGrammar(grammar, rules.tool_format, tools, !rules.one_call), "tools"));
  }
  return grammar.Finish(grammar.AnyOf(choices));
}

absl::StatusOr<RenderedPrompt> RenderChat(const v1::ChatRequest& chat, const PreviousText* previous,
                                          const std::vector<Tool>& tools, const ChatFormat& format,
                                          absl::Time now) {
  ASSIGN_OR_RETURN(const Conversation conversation, ConversationOf(chat, tools));
  ASSIGN_OR_RETURN(RenderedPrompt prompt,
                   WithParam(previous != nullptr ? Bridge(format, *previous, conversation, now)
                                                 : format.Prompt(conversation, now),
                             "messages"));
  // However reasoning was turned off, both the template and the worker's budget must reflect it.
  const bool off = Field(conversation.arguments, "enable_thinking") == false;
  if (off || chat.has_reasoning_budget())
    prompt.reasoning.set_budget(off ? 0 : chat.reasoning_budget());
  return prompt;
}

}  // namespace

absl::StatusOr<Conversation> ConversationOf(const v1::ChatRequest& chat,
                                            const std::vector<Tool>& tools) {
  Conversation conversation{{chat.messages().begin(), chat.messages().end()}, tools};
  ASSIGN_OR_RETURN(conversation.arguments,
                   WithParam(ParseObject(chat.template_arguments(), "template_arguments"),
                             "template_arguments"));
  if (!chat.reasoning_effort().empty()) {
    conversation.arguments.emplace("reasoning_effort", chat.reasoning_effort());
    conversation.arguments.emplace("enable_thinking", chat.reasoning_effort() != "none");
  }
  if (chat.has_reasoning_budget() && chat.reasoning_budget() == 0)
    conversation.arguments["enable_thinking"] = false;
  return conversation;
}

bool Constrains(const v1::ResponseFormat& format) {
  return format.has_json_object() ? format.json_object()
                                  : format.kind_case() != v1::ResponseFormat::KIND_NOT_SET;
}

ReplyRules TextRules(const v1::ChatRequest& chat, const ModelSettings& model) {
  std::set<std::string> stops(model.stop.begin(), model.stop.end());
  stops.insert(chat.sampling().stop().begin(), chat.sampling().stop().end());
  return {.stops = {stops.begin(), stops.end()},
          .trim_role_markers = model.trim_role_markers,
          .return_ids = chat.return_token_ids()};
}

absl::StatusOr<Prepared> PrepareRequest(const GenerateRequest& request,
                                        const PreviousText* previous, const ModelSettings& model,
                                        const ChatFormat& format, absl::Time now) {
  const v1::ChatRequest& chat = request.chat;
  Prepared prepared{.rules = TextRules(chat, model)};
  if (request.raw) {
    prepared.prompt.text = request.raw->text;
    wire::Piece& piece = *prepared.prompt.pieces.add_pieces();
    *(request.raw->parse_special ? piece.mutable_marked_text() : piece.mutable_text()) =
        request.raw->text;
  } else {
    RETURN_IF_ERROR(WithParam(ChooseTools(chat, format, prepared.rules), "tools"));
    ASSIGN_OR_RETURN(prepared.prompt,
                     RenderChat(chat, previous, prepared.rules.tools, format, now));
  }
  if (!prepared.rules.tools.empty() && prepared.rules.tool_format == ToolFormat::kNone)
    return prepared;
  ASSIGN_OR_RETURN(prepared.grammar, WithParam(GrammarOf(chat, prepared.rules), "response_format"));
  return prepared;
}

}  // namespace drover
