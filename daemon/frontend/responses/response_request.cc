#include "daemon/frontend/responses/response_request.h"

#include "daemon/background/background.h"
#include "daemon/frontend/common/messages.h"
#include "daemon/frontend/common/sampling.h"
#include "daemon/frontend/common/tools.h"
#include "daemon/frontend/responses/input_items.h"

namespace drover {
namespace {

void ReadTextFormat(const BodyField& format, v1::ChatRequest& chat) {
  if (!format) return;
  const std::string type = format.Required("type").OneOf({"text", "json_object", "json_schema"});
  if (type == "json_object") chat.mutable_response_format()->set_json_object(true);
  if (type != "json_schema") return;
  // The schema is always enforced, so `strict` changes nothing.
  format.Accept({"name", "strict"});
  chat.mutable_response_format()->set_json_schema(format.Required("schema").TextOrJson());
}

void ReadLogprobs(const BodyField& body, GenerateRequest& request) {
  v1::Sampling& sampling = *request.chat.mutable_sampling();
  for (const BodyField& extra : body["include"].Items()) {
    if (extra.Text() == "message.output_text.logprobs") sampling.set_logprobs(true);
  }
  sampling.set_top_logprobs(body["top_logprobs"].Int().value_or(0));
  request.answer_logprobs_only = true;
}

void RefuseHostedState(const BodyField& body) {
  if (body["conversation"]) body["conversation"].Fail("is not served; use `previous_response_id`");
  if (body["prompt"]) body["prompt"].Fail("is not served; send its text as `instructions`");
}

OrderedJson SettingsOf(const BodyField& body, bool background) {
  OrderedJson settings = {
      {"background", background},
      {"truncation", "disabled"},
      {"reasoning", {{"effort", body["reasoning"]["effort"].json()}, {"summary", nullptr}}},
      {"text", {{"format", {{"type", "text"}}}}}};
  if (const BodyField format = body["text"]["format"]) settings["text"]["format"] = format.json();
  const OrderedJson defaults = {{"instructions", nullptr},
                                {"max_output_tokens", nullptr},
                                {"metadata", OrderedJson::object()},
                                {"parallel_tool_calls", true},
                                {"previous_response_id", nullptr},
                                {"temperature", nullptr},
                                {"tool_choice", "auto"},
                                {"tools", OrderedJson::array()},
                                {"top_p", nullptr}};
  for (const auto& [key, fallback] : defaults.items())
    settings[key] = body[key] ? body[key].json() : fallback;
  for (OrderedJson& tool : settings["tools"]) {
    if (Field(tool, "type") != "function") continue;
    tool.emplace("parameters", nullptr);
    tool.emplace("strict", false);
  }
  return settings;
}

}  // namespace

ResponseRequest ReadResponseRequest(RouteContext& call, const ResponseFinder& find,
                                    const StoredResponse* previous) {
  const BodyField body = call.body();
  const bool background = body["background"].Bool().value_or(false);
  ResponseRequest read{
      .request = {.head = call.Head(), .calls_in_pieces = true},
      .response = {Background::NewId(background ? kBackgroundIdPrefix : kResponseIdPrefix)},
      .background = background};
  GenerateRequest& request = read.request;
  v1::ChatRequest& chat = request.chat;
  RefuseHostedState(body);
  if (std::string text = body["instructions"].Text(); !text.empty())
    MessageFor("system", chat).set_content(std::move(text));
  InputReader input(call, find, request, read.response);
  if (previous != nullptr) {
    for (const StoredItem& item : previous->items) input.AddStored(item);
  }
  input.AddInput(body["input"]);
  if (chat.messages().empty()) body["input"].Fail("is required, and may not be empty");

  ReadGeneration(body, chat);
  ReadTokenLimit(body["max_output_tokens"], /*least=*/1, request);
  ReadTextFormat(body["text"]["format"], chat);
  ReadLogprobs(body, request);
  read.tools = ReadResponseTools(body["tools"], chat);
  *chat.mutable_tool_choice() = ReadToolChoice(body);
  UseFunctionNames(read.tools, *chat.mutable_tool_choice());
  chat.set_reasoning_effort(body["reasoning"]["effort"].Text());
  chat.set_template_arguments(ReadTemplateArguments(body).dump());
  // With "auto" it stays unread, and is reported: a conversation is never shortened.
  if (Field(body.json(), "truncation") == "disabled") body.Accept({"truncation"});
  if (const BodyField metadata = body["metadata"]; metadata && !metadata.json().is_object())
    metadata.Expected("an object");
  read.settings = SettingsOf(body, background);
  return read;
}

}  // namespace drover
