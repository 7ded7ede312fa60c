#include "daemon/frontend/openai/chat_request.h"

#include "daemon/frontend/common/messages.h"
#include "daemon/frontend/common/sampling.h"
#include "daemon/frontend/common/tools.h"
#include "daemon/frontend/common/unserved_fields.h"

namespace drover {
namespace {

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
  ReadToolCalls(in["tool_calls"], message);
}

}  // namespace

void ReadSharedFields(const BodyField& body, int least_tokens, GenerateRequest& request) {
  ReadGeneration(body, request.chat);
  const BodyField openai_limit = body.Either("max_completion_tokens", "max_tokens");
  // As in llama-server, `n_predict` comes first, and -2 is the rest of the context.
  const BodyField predict = body["n_predict"];
  const bool predicts = predict && predict.json() != -1 && predict.json() != -2;
  ReadTokenLimit(predicts ? predict : openai_limit, least_tokens, request);
  request.chat.set_return_token_ids(body["return_token_ids"].Bool().value_or(false));
}

GenerateRequest ReadChat(const BodyField& body, RequestHead head) {
  GenerateRequest request{.head = std::move(head), .calls_in_pieces = true};
  v1::ChatRequest& chat = request.chat;
  for (const BodyField& message : body.Required("messages").Items()) ReadMessage(message, request);
  ReadSharedFields(body, /*least_tokens=*/1, request);
  ReadFunctionTools(body["tools"], chat);
  *chat.mutable_tool_choice() = ReadToolChoice(body);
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
  OrderedJson variables = ReadTemplateArguments(body);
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
