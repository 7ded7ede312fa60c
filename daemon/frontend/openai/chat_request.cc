#include "daemon/frontend/openai/chat_request.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "daemon/frontend/openai/response_format.h"
#include "daemon/frontend/openai/unserved_fields.h"
#include "lib/text/display.h"

namespace drover {
namespace {

void ReadSeed(const BodyField& seed, v1::Sampling& sampling) {
  if (!seed) return;
  // llama-server's clients send -1 to ask for a random seed.
  if (seed.json().is_number_unsigned() || (seed.json().is_number_integer() && seed.json() != -1)) {
    sampling.set_seed(seed.json().get<uint64_t>());
  } else if (const int32_t small = seed.Int().value_or(-1); small != -1) {
    sampling.set_seed(small);
  }
}

void ReadSampling(const BodyField& body, v1::Sampling& sampling) {
  const auto number = [&](const BodyField& field, void (v1::Sampling::*set)(double)) {
    if (const std::optional<double> value = field.Number()) (sampling.*set)(*value);
  };
  number(body["temperature"], &v1::Sampling::set_temperature);
  number(body["top_p"], &v1::Sampling::set_top_p);
  number(body["min_p"], &v1::Sampling::set_min_p);
  number(body["presence_penalty"], &v1::Sampling::set_presence_penalty);
  number(body["frequency_penalty"], &v1::Sampling::set_frequency_penalty);
  number(body.Either("repeat_penalty", "repetition_penalty"), &v1::Sampling::set_repeat_penalty);
  // Other servers take -1 to mean no limit, so accept that too.
  if (const auto top_k = body["top_k"].Int()) sampling.set_top_k(*top_k == -1 ? 0 : *top_k);
  if (const auto window = body.Either("repeat_window", "repeat_last_n").Int())
    sampling.set_repeat_window(*window == -1 ? INT32_MAX : *window);
  const BodyField openai_limit = body.Either("max_completion_tokens", "max_tokens");
  // As in llama-server, `n_predict` comes first, and -2 is the rest of the context.
  const bool predicts =
      body["n_predict"] && body["n_predict"].json() != -1 && body["n_predict"].json() != -2;
  const BodyField longest = predicts ? body["n_predict"] : openai_limit;
  if (const int32_t tokens = longest.Int().value_or(-1); tokens != -1) {
    if (tokens < 1) longest.Expected("1 or more");
    sampling.set_max_tokens(tokens);
  }
  sampling.set_min_tokens(body["min_tokens"].Int().value_or(0));
  sampling.set_ignore_eos(body["ignore_eos"].Bool().value_or(false));
  const std::vector<int32_t> stop_ids = body["stop_token_ids"].Ids();
  sampling.mutable_stop_token_ids()->Assign(stop_ids.begin(), stop_ids.end());
  ReadSeed(body["seed"], sampling);

  const BodyField stop = body["stop"];
  for (const BodyField& one : stop.json().is_string() ? std::vector{stop} : stop.Items()) {
    if (std::string text = one.Text(); !text.empty()) sampling.add_stop(std::move(text));
  }
  const BodyField biases = body["logit_bias"];
  if (biases && !biases.json().is_object())
    return biases.Expected("an object from token ids to numbers");
  for (const auto& [key, value] : biases.json().items()) {
    int32_t id = 0;
    if (!absl::SimpleAtoi(key, &id) || !value.is_number())
      return biases.Fail(absl::StrCat("must map token ids to numbers, and has ", Quoted(key)));
    (*sampling.mutable_logit_bias())[id] = value.get<double>();
  }
}

// The text of a part that holds reasoning, as other providers' clients send it back.
std::string ReasoningOf(const BodyField& part) {
  const BodyField inner = part.Either("thinking", "text");
  if (!inner.json().is_array()) return inner.Text();
  std::string text;
  for (const BodyField& piece : inner.Items()) text += piece["text"].Text();
  return text;
}

void ReadContent(const BodyField& content, v1::Message& message, GenerateRequest& request) {
  if (!content.json().is_array()) return message.set_content(content.Text());
  std::string& text = *message.mutable_content();
  bool first = true;
  for (const BodyField& part : content.Items()) {
    const std::string type = part.json().is_string() ? "" : part["type"].Text();
    if (type.empty() || type == "text" || type == "input_text" || type == "output_text" ||
        type == "refusal") {
      absl::StrAppend(
          &text, std::exchange(first, false) ? "" : "\n",
          (part.json().is_string() ? part : part.Required(type == "refusal" ? "refusal" : "text"))
              .Text());
    } else if (type == "thinking" || type == "reasoning" || type == "redacted_thinking") {
      *message.mutable_reasoning() += ReasoningOf(part);
    } else if (!request.media) {
      request.media = {absl::StrContains(type, "image")   ? "an image"
                       : absl::StrContains(type, "audio") ? "audio"
                                                          : "a part of type " + Quoted(type),
                       part.name()};
    }
  }
}

void ReadMessage(const BodyField& in, GenerateRequest& request) {
  v1::Message& message = *request.chat.add_messages();
  message.set_role(in.Required("role").Text());
  ReadContent(in["content"], message, request);
  *message.mutable_content() += in["refusal"].Text();
  if (std::string text = in.Either("reasoning_content", "reasoning").Text(); !text.empty())
    message.set_reasoning(std::move(text));
  // DeepSeek's and Mistral's name for `continue_final_message`. Only the last message's counts.
  request.chat.set_continue_final_message(in["prefix"].Bool().value_or(false));
  message.set_tool_call_id(in["tool_call_id"].Text());
  message.set_name(in["name"].Text());
  RefuseUnservedInMessage(in);
  for (const BodyField& item : in["tool_calls"].Items()) {
    v1::ToolCall& call = *message.add_tool_calls();
    call.set_id(item["id"].Text());
    item.Accept({"type", "index"});
    call.set_name(item.Required("function").Required("name").Text());
    call.set_arguments(item["function"]["arguments"].TextOrJson());
  }
}

void ReadAllowedTools(const BodyField& allowed, v1::ToolChoice& out) {
  const BodyField mode = allowed["mode"];
  if (mode && mode.json() != "auto" && mode.json() != "required") mode.Expected("auto or required");
  if (mode.json() == "required") out.set_mode(v1::TOOL_MODE_REQUIRED);
  const BodyField tools = allowed.Required("tools");
  for (const BodyField& tool : tools.Items()) {
    tool.Accept({"type"});
    out.add_allowed((tool["function"] ? tool["function"] : tool).Required("name").Text());
  }
  if (!out.allowed().empty()) return;
  if (mode.json() == "required") tools.Fail("may not be empty when a call is required");
  out.set_mode(v1::TOOL_MODE_NONE);
}

void ReadToolUse(const BodyField& body, v1::ChatRequest& chat) {
  for (const BodyField& item : body["tools"].Items()) {
    if (item["type"] && item["type"].json() != "function") item["type"].Expected(R"("function")");
    const BodyField function = item.Required("function");
    v1::Tool& tool = *chat.add_tools();
    tool.set_name(function.Required("name").Text());
    tool.set_description(function["description"].Text());
    tool.set_parameters(function["parameters"].TextOrJson());
    tool.set_strict(function["strict"].Bool().value_or(false));
  }
  v1::ToolChoice& out = *chat.mutable_tool_choice();
  if (const auto parallel = body["parallel_tool_calls"].Bool()) out.set_parallel(*parallel);
  const BodyField choice = body["tool_choice"];
  if (choice.json().is_object() && choice["type"].json() == "allowed_tools") {
    ReadAllowedTools(choice["allowed_tools"] ? choice["allowed_tools"] : choice, out);
  } else if (choice.json().is_object()) {
    out.set_name(choice.Required("function").Required("name").Text());
    out.set_mode(v1::TOOL_MODE_REQUIRED);
  } else if (choice.json() == "none") {
    out.set_mode(v1::TOOL_MODE_NONE);
  } else if (choice.json() == "required") {
    out.set_mode(v1::TOOL_MODE_REQUIRED);
  } else if (choice && choice.json() != "auto") {
    choice.Expected("auto, none, required, or an object that names a function");
  }
}

}  // namespace

void ReadGeneration(const BodyField& body, v1::ChatRequest& request) {
  ReadSampling(body, *request.mutable_sampling());
  *request.mutable_response_format() = ReadResponseFormat(body);
  RefuseUnservedGeneration(body);
  request.set_return_token_ids(body["return_token_ids"].Bool().value_or(false));
}

GenerateRequest ReadChat(const BodyField& body, RequestHead head) {
  GenerateRequest request{.head = std::move(head), .calls_in_pieces = true};
  v1::ChatRequest& chat = request.chat;
  for (const BodyField& message : body.Required("messages").Items()) ReadMessage(message, request);
  ReadGeneration(body, chat);
  ReadToolUse(body, chat);
  if (body["continue_final_message"].Bool() == true) chat.set_continue_final_message(true);
  for (const char* key : {"echo", "add_special_tokens"}) {
    if (body[key].Bool().value_or(false))
      body[key].Fail("is not served for a chat, and would change the answer; leave it out");
  }
  if (const auto logprobs = body["logprobs"].Bool())
    chat.mutable_sampling()->set_logprobs(*logprobs);
  if (const auto top = body["top_logprobs"].Int()) chat.mutable_sampling()->set_top_logprobs(*top);
  if (const auto budget = body["reasoning_budget"].Int(); budget && *budget != -1)
    chat.set_reasoning_budget(*budget);
  chat.set_reasoning_effort(body["reasoning_effort"].Text());
  const BodyField arguments = body["chat_template_kwargs"];
  if (arguments && !arguments.json().is_object()) arguments.Expected("an object");
  OrderedJson variables = arguments.json().is_object() ? arguments.json() : OrderedJson::object();
  if (const auto wanted = body["add_generation_prompt"].Bool();
      wanted && !chat.continue_final_message())
    variables["add_generation_prompt"] = *wanted;
  chat.set_template_arguments(variables.dump());
  for (const BodyField& modality : body["modalities"].Items()) {
    if (modality.json() != "text") modality.Expected(R"("text")");
  }
  if (const BodyField previous = body["previous"]) {
    const std::vector<int32_t> prompt = previous.Required("prompt_token_ids").Ids();
    const std::vector<int32_t> completion = previous.Required("token_ids").Ids();
    chat.mutable_previous()->mutable_prompt_ids()->Assign(prompt.begin(), prompt.end());
    chat.mutable_previous()->mutable_completion_ids()->Assign(completion.begin(), completion.end());
  }
  return request;
}

}  // namespace drover
