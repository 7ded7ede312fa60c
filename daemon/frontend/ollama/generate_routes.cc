// /api/chat and /api/generate.
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "daemon/frontend/common/images.h"
#include "daemon/frontend/common/messages.h"
#include "daemon/frontend/common/sampling.h"
#include "daemon/frontend/common/tools.h"
#include "daemon/frontend/ollama/keep_alive.h"
#include "daemon/frontend/ollama/line_writer.h"
#include "daemon/frontend/ollama/routes.h"
#include "daemon/service/prepare.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

// As in Ollama, they come before the message's text.
void ReadImages(const BodyField& images, v1::Message& message, GenerateRequest& request) {
  for (const BodyField& image : images.Items())
    AddImage(ReadImageText(image), image, message, request);
}

void ReadThink(const BodyField& think, v1::ChatRequest& chat) {
  if (think.json().is_boolean()) {
    chat.set_template_arguments(Dump({{"enable_thinking", think.json()}}));
  } else if (think) {
    chat.set_reasoning_effort(think.OneOf({"low", "medium", "high", "max"}));
  }
}

// Reads the fields that both endpoints have.
GenerateRequest ReadSettings(RouteContext& call) {
  const BodyField body = call.body();
  GenerateRequest request{ReadOllamaHead(call)};
  v1::ChatRequest& chat = request.chat;
  const BodyField options = body["options"];
  ReadGeneration(options, chat);
  if (const BodyField limit = options["num_predict"]; limit.Int() >= 0)
    ReadTokenLimit(limit, /*least=*/0, request);
  if (const BodyField format = body["format"]; format.json() == "json") {
    chat.mutable_response_format()->set_json_object(true);
  } else if (format.json().is_object()) {
    chat.mutable_response_format()->set_json_schema(format.TextOrJson());
  } else if (!format.TextOrJson().empty()) {
    format.Expected(R"("json" or a JSON Schema)");
  }
  ReadThink(body["think"], chat);
  if (body["logprobs"].Bool().value_or(false)) chat.mutable_sampling()->set_logprobs(true);
  chat.mutable_sampling()->set_top_logprobs(body["top_logprobs"].Int().value_or(0));
  // If true they stay unread, and are reported: a prompt is never shortened.
  for (const char* key : {"truncate", "shift"}) {
    if (Field(body.json(), key) == false) body.Accept({key});
  }
  return request;
}

absl::Status StartReply(RouteContext& call, GenerateRequest request, bool chat, bool has_input) {
  const bool stream = call.body()["stream"].Bool().value_or(true);
  RETURN_IF_ERROR(call.error());
  ASSIGN_OR_RETURN(const std::string model, call.ResolveModel(request.head, WorkOf(request)));
  auto writer = std::make_unique<LineWriter>(
      request.head.model.empty() ? model : request.head.model, chat, call.Ignored());
  if (!has_input && request.image_names.empty()) {
    return LoadOrUnload(call, std::move(request.head), [lines = *writer](std::string_view action) {
      return Dump(lines.Object({}, action));
    });
  }
  RelayReply(call, std::move(request), stream, std::move(writer));
  return absl::OkStatus();
}

void ReadMessage(const BodyField& in, GenerateRequest& request) {
  v1::Message& message = *request.chat.add_messages();
  message.set_role(absl::AsciiStrToLower(in.Required("role").Text()));
  ReadImages(in["images"], message, request);
  ReadContent(in["content"], message, request);
  *message.mutable_reasoning() += in["thinking"].Text();
  ReadToolCalls(in["tool_calls"], message);
  message.set_name(in.Either("tool_name", "name").Text());
  message.set_tool_call_id(in["tool_call_id"].Text());
}

// Ollama's Python client writes a parameter's union type as "integer, string".
void ListUnionTypes(v1::Tool& tool) {
  absl::StatusOr<OrderedJson> schema = ParseObject(tool.parameters(), "the parameters");
  if (!schema.ok() || !Field(*schema, "properties").is_object()) return;
  for (OrderedJson& property : (*schema)["properties"]) {
    if (!Field(property, "type").is_string()) continue;
    const std::vector<std::string> types =
        absl::StrSplit(property["type"].get<std::string>(), ", ");
    if (types.size() > 1) property["type"] = types;
  }
  tool.set_parameters(Dump(*schema));
}

// `context` has the ids of an earlier prompt and its reply, which the new prompt then extends.
void ReadPrompt(const BodyField& body, GenerateRequest& request) {
  request.ids_if_any = true;
  const std::vector<int32_t> context = body["context"].Ids();
  if (context.size() == 1) body["context"].Expected("the `context` of an earlier response");
  if (context.size() > 1) {
    v1::PreviousTurn& previous = *request.chat.mutable_previous();
    previous.mutable_prompt_ids()->Assign(context.begin(), context.end() - 1);
    previous.add_completion_ids(context.back());
  } else if (std::string system = body["system"].Text(); !system.empty()) {
    MessageFor("system", request.chat).set_content(std::move(system));
  }
  v1::Message& message = MessageFor("user", request.chat);
  ReadImages(body["images"], message, request);
  LastText(message) = body["prompt"].Text();
}

}  // namespace

absl::Status ServeOllamaChat(RouteContext& call) {
  const BodyField body = call.body();
  GenerateRequest request = ReadSettings(call);
  v1::ChatRequest& chat = request.chat;
  for (const BodyField& message : body["messages"].Items()) ReadMessage(message, request);
  ReadFunctionTools(body["tools"], chat);
  for (v1::Tool& tool : *chat.mutable_tools()) ListUnionTypes(tool);
  const bool has_input = !chat.messages().empty();
  if (has_input) {
    // A last message of the assistant is the start of the reply.
    const v1::Message& last = *chat.messages().rbegin();
    chat.set_continue_final_message(last.role() == "assistant" && last.tool_calls().empty() &&
                                    !Constrains(chat.response_format()));
  }
  return StartReply(call, std::move(request), /*chat=*/true, has_input);
}

absl::Status ServeOllamaGenerate(RouteContext& call) {
  const BodyField body = call.body();
  GenerateRequest request = ReadSettings(call);
  if (!body["suffix"].Text().empty())
    body["suffix"].Fail(
        "is not served; write the model's own fill-in markers into the prompt, and set `raw`");
  if (!body["template"].Text().empty())
    body["template"].Fail("is not served; write the whole prompt, and set `raw`");
  if (body["raw"].Bool().value_or(false)) {
    if (!body["system"].Text().empty() || !body["context"].Ids().empty() ||
        !body["images"].Items().empty())
      body["raw"].Fail("cannot be combined with `system`, `context` or `images`");
    request.raw = RawText{body["prompt"].Text()};
  } else {
    ReadPrompt(body, request);
  }
  return StartReply(call, std::move(request), /*chat=*/false, !body["prompt"].Text().empty());
}

}  // namespace drover
