#include "daemon/frontend/anthropic/message_request.h"

#include "daemon/frontend/common/messages.h"
#include "daemon/frontend/common/sampling.h"
#include "daemon/frontend/common/tools.h"
#include "daemon/service/prepare.h"

namespace drover {
namespace {

std::vector<BodyField> BlocksOf(const BodyField& content) {
  return content.json().is_string() ? std::vector{content} : content.Items();
}

void ReadSystem(const BodyField& system, GenerateRequest& request) {
  std::vector<BodyField> blocks = BlocksOf(system);
  // Claude Code starts with a block for Anthropic's billing. It differs in every request, so the
  // prefix cache would never match.
  std::erase_if(blocks, [](const BodyField& block) {
    const OrderedJson& text = Field(block.json(), "text");
    const std::string_view line =
        text.is_string() ? std::string_view(text.get_ref<const std::string&>()) : "";
    return line.starts_with("x-anthropic-billing-header:") &&
           line.find('\n') == std::string_view::npos;
  });
  v1::Message message;
  message.set_role("system");
  ReadParts(blocks, message, request);
  if (!message.content().empty() || !message.parts().empty())
    *request.chat.add_messages() = std::move(message);
}

void ReadToolResult(const BodyField& block, GenerateRequest& request) {
  v1::Message& result = MessageFor("tool", request.chat);
  result.set_tool_call_id(block.Required("tool_use_id").Text());
  ReadContent(block["content"], result, request);
  // Chat templates have no flag for a failed call.
  if (block["is_error"].Bool().value_or(false)) result.mutable_content()->insert(0, "Error: ");
}

// Tool results become messages of their own, before the rest of the user's turn.
void ReadTurn(const BodyField& in, GenerateRequest& request) {
  const std::string role = in.Required("role").OneOf({"user", "assistant", "system"});
  std::vector<BodyField> parts;
  bool has_results = false;
  for (const BodyField& block : BlocksOf(in.Required("content"))) {
    const OrderedJson& type = Field(block.json(), "type");
    if (type != "tool_use" && type != "tool_result") {
      parts.push_back(block);
      continue;
    }
    block.Accept({"type", "cache_control", "caller"});
    if (role != (type == "tool_use" ? "assistant" : "user"))
      return block.Fail("may not be in a message with the role " + role);
    if (type == "tool_result") {
      ReadToolResult(block, request);
      has_results = true;
    } else {
      v1::ToolCall& call = *MessageFor(role, request.chat).add_tool_calls();
      call.set_id(block.Required("id").Text());
      call.set_name(block.Required("name").Text());
      call.set_arguments(block["input"].TextOrJson());
    }
  }
  if (!parts.empty() || !has_results) ReadParts(parts, MessageFor(role, request.chat), request);
}

void ReadToolUse(const BodyField& body, v1::ChatRequest& chat) {
  for (const BodyField& tool : body["tools"].Items()) {
    if (tool["type"] && tool["type"].json() != "custom") RefuseHostedTool(tool["type"]);
    tool.Accept({"cache_control", "eager_input_streaming"});
    *chat.add_tools() = ReadFunction(tool, "input_schema");
  }
  if (!body["mcp_servers"].json().empty())
    body["mcp_servers"].Fail("is not served; have your program call the servers' tools");
  const BodyField choice = body["tool_choice"];
  if (!choice) return;
  v1::ToolChoice& out = *chat.mutable_tool_choice();
  const std::string type = choice.Required("type").OneOf({"auto", "any", "tool", "none"});
  out.set_mode(type == "auto"   ? v1::TOOL_MODE_AUTO
               : type == "none" ? v1::TOOL_MODE_NONE
                                : v1::TOOL_MODE_REQUIRED);
  if (type == "tool") out.set_name(choice.Required("name").Text());
  out.set_parallel(!choice["disable_parallel_tool_use"].Bool().value_or(false));
}

// Thinking is off unless it is asked for, so clients expect the first block to be the answer.
void ReadThinking(const BodyField& body, v1::ChatRequest& chat) {
  const BodyField thinking = body["thinking"];
  const std::string type =
      thinking
          ? thinking.Required("type").OneOf({"enabled", "disabled", "adaptive", "between_tools"})
          : "disabled";
  OrderedJson variables = ReadTemplateArguments(body);
  variables.emplace("enable_thinking", type != "disabled");
  chat.set_template_arguments(variables.dump());
  if (type == "disabled") return;
  const BodyField budget = thinking["budget_tokens"];
  if (const std::optional<int32_t> tokens = budget.Int()) {
    if (*tokens < 0) budget.Expected("0 or more");
    chat.set_reasoning_budget(*tokens);
  }
  chat.set_reasoning_effort(body["output_config"]["effort"].Text());
}

// A last message of the assistant is the start of the reply.
void ReadPrefill(const BodyField& messages, v1::ChatRequest& chat) {
  const v1::Message& last = *chat.messages().rbegin();
  if (last.role() != "assistant" || !last.tool_calls().empty()) return;
  chat.set_continue_final_message(true);
  if (!last.content().empty() &&
      (Constrains(chat.response_format()) || RequiresCall(chat.tool_choice())))
    messages.Fail(
        "may not end with the assistant's text if an output format or a tool call is required");
}

}  // namespace

GenerateRequest ReadMessageRequest(const BodyField& body, RequestHead head) {
  GenerateRequest request{std::move(head)};
  v1::ChatRequest& chat = request.chat;
  ReadSystem(body["system"], request);
  const BodyField messages = body.Required("messages");
  for (const BodyField& message : messages.Items()) ReadTurn(message, request);
  if (messages.json().empty()) messages.Fail("may not be empty");
  ReadGeneration(body, chat);
  ReadStops(body["stop_sequences"].Items(), *chat.mutable_sampling());
  // `output_format` is the name in the beta API.
  const BodyField config = body["output_config"];
  if (const BodyField format = config["format"] ? config["format"] : body["output_format"]) {
    format.Required("type").OneOf({"json_schema"});
    chat.mutable_response_format()->set_json_schema(format.Required("schema").TextOrJson());
  }
  ReadToolUse(body, chat);
  ReadThinking(body, chat);
  if (!chat.messages().empty()) ReadPrefill(messages, chat);
  // Every prompt is cached.
  body.Accept({"cache_control", "metadata"});
  return request;
}

}  // namespace drover
