#include "daemon/service/prepare.h"

#include <algorithm>
#include <set>

#include "daemon/chat/grammar/schema.h"
#include "daemon/chat/tools/reply_grammar.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

absl::Status ChooseTools(const v1::ToolChoice& choice, const std::vector<Tool>& tools,
                         ReplyRules& rules) {
  std::set<std::string> allowed(choice.allowed().begin(), choice.allowed().end());
  if (!choice.name().empty()) allowed = {choice.name()};
  for (const std::string& name : allowed) {
    if (FindTool(tools, name) == nullptr)
      return BadParam("tool_choice", "names ", Quoted(name),
                      ", which is not among the tools in use");
  }
  for (const Tool& tool : tools) {
    if (allowed.empty() || allowed.contains(tool.name)) rules.tools.push_back(tool);
  }
  rules.requires_call = RequiresCall(choice);
  if (rules.requires_call && tools.empty())
    return BadParam("tool_choice", "requires a call, but there are no tools");
  if (tools.empty()) return absl::OkStatus();
  rules.one_call = !choice.name().empty() || (choice.has_parallel() && !choice.parallel());
  return absl::OkStatus();
}

absl::StatusOr<std::string> AddAnswer(Grammar& grammar, const v1::ResponseFormat& wanted,
                                      ReplyRules& rules) {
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
  if (wanted.has_json_schema()) rules.answer_schema.emplace(schema);
  return AddSchema(grammar, schema, "json_schema");
}

absl::Status AddGrammar(const v1::ResponseFormat& wanted, const std::vector<Tool>& shown,
                        Prepared& prepared) {
  ReplyRules& rules = prepared.rules;
  if (rules.tools.empty() && !Constrains(wanted)) return absl::OkStatus();
  // With both a response format and tools, the model chooses between an answer and tool calls.
  Grammar grammar;
  ReplyDemands demands{.start = prepared.prompt.start,
                       .requires_call = rules.requires_call,
                       .one_call = rules.one_call};
  for (const Tool& tool : shown) {
    if (FindTool(rules.tools, tool.name) == nullptr) demands.banned_tools.push_back(tool.name);
  }
  if (wanted.has_grammar()) {
    const std::string& text = wanted.grammar();
    if (!rules.tools.empty())
      return Failure(Reason::kInvalidArgument, "a raw grammar cannot be combined with tools");
    if (text.empty() || text.size() > kMaxGrammarBytes || text.find('\0') != std::string::npos)
      return Failure(Reason::kInvalidArgument, "the grammar must be 1 byte to 4 MiB of text");
    demands.answer = "answer";
  } else if (Constrains(wanted) && !rules.requires_call) {
    ASSIGN_OR_RETURN(demands.answer, AddAnswer(grammar, wanted, rules));
  }
  const ReplyGrammar reply = AddReply(grammar, *rules.syntax, rules.tools, demands);
  prepared.ignored = reply.ignored;
  ASSIGN_OR_RETURN(std::string text, grammar.Finish(reply.expression));
  if (wanted.has_grammar()) prepared.guidance.set_frame(std::exchange(text, wanted.grammar()));
  prepared.guidance.set_grammar(std::move(text));
  return absl::OkStatus();
}

// However reasoning was turned off, both the template and the worker's budget must reflect it.
void AddBudget(const v1::ChatRequest& chat, const Conversation& conversation,
               const v1::ReplyFormat& format, Prepared& prepared) {
  const bool off = Field(conversation.arguments, "enable_thinking") == false;
  const ReplyStart start = prepared.prompt.start;
  if ((!off && !chat.has_reasoning_budget()) ||
      (start != ReplyStart::kMayReason && start != ReplyStart::kInReasoning))
    return;
  wire::Reasoning& reasoning = *prepared.guidance.mutable_reasoning();
  reasoning.set_open(WithoutPlaceholders(format.reasoning_open()));
  reasoning.set_close(format.reasoning_close());
  reasoning.set_opened(start == ReplyStart::kInReasoning);
  reasoning.set_budget(off ? 0 : chat.reasoning_budget());
}

}  // namespace

absl::StatusOr<Conversation> ConversationOf(const v1::ChatRequest& chat) {
  Conversation conversation{.messages = {chat.messages().begin(), chat.messages().end()},
                            .continues = chat.continue_final_message()};
  ASSIGN_OR_RETURN(conversation.tools, WithParam(ReadTools(chat.tools()), "tools"));
  if (!UsesTools(chat)) conversation.tools.clear();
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

bool RequiresCall(const v1::ToolChoice& choice) {
  return choice.mode() == v1::TOOL_MODE_REQUIRED || !choice.name().empty();
}

bool UsesTools(const v1::ChatRequest& chat) {
  return !chat.tools().empty() && chat.tool_choice().mode() != v1::TOOL_MODE_NONE;
}

absl::StatusOr<ReplyRules> RulesOf(const GenerateRequest& request, const std::vector<Tool>& tools,
                                   const ModelSettings& model, const ChatFormat& format) {
  const v1::Sampling& sampling = request.chat.sampling();
  std::set<std::string> stops(model.stop.begin(), model.stop.end());
  stops.insert(sampling.stop().begin(), sampling.stop().end());
  ReplyRules rules{.stops = {stops.begin(), stops.end()},
                   .stop_ids = {sampling.stop_token_ids().begin(), sampling.stop_token_ids().end()},
                   .trim_role_markers = model.trim_role_markers};
  if (request.raw) return rules;
  rules.syntax = format.syntax();
  rules.first_call_id = request.continuation.choices().first_call_id();
  rules.calls_in_pieces = request.calls_in_pieces;
  rules.answer_logprobs_only = request.answer_logprobs_only;
  rules.continues = request.chat.continue_final_message();
  rules.shaped_answer = Constrains(request.chat.response_format());
  RETURN_IF_ERROR(ChooseTools(request.chat.tool_choice(), tools, rules));
  return rules;
}

absl::StatusOr<Prepared> PrepareRequest(const GenerateRequest& request,
                                        const PreviousText* previous, const ModelSettings& model,
                                        const ChatFormat& format, absl::Time now) {
  const v1::ChatRequest& chat = request.chat;
  ASSIGN_OR_RETURN(const Conversation conversation, ConversationOf(chat));
  Prepared prepared;
  ASSIGN_OR_RETURN(prepared.rules, RulesOf(request, conversation.tools, model, format));
  if (request.raw) {
    prepared.prompt = {.text = request.raw->text, .start = ReplyStart::kAfterReasoning};
    wire::Piece& piece = *prepared.prompt.pieces.add_pieces();
    *(request.raw->parse_special ? piece.mutable_marked_text() : piece.mutable_text()) =
        request.raw->text;
  } else {
    ASSIGN_OR_RETURN(prepared.prompt,
                     WithParam(previous != nullptr ? Bridge(format, *previous, conversation, now)
                                                   : format.Prompt(conversation, now),
                               "messages"));
    prepared.rules.start = prepared.prompt.start;
    AddBudget(chat, conversation, format.reply_format(), prepared);
  }
  RETURN_IF_ERROR(WithParam(AddGrammar(chat.response_format(), conversation.tools, prepared),
                            Constrains(chat.response_format()) ? "response_format" : "tools"));
  if (Field(conversation.arguments, "enable_thinking") == true &&
      format.reply_format().reasoning_close().empty())
    prepared.ignored.emplace_back("thinking");
  return prepared;
}

}  // namespace drover
