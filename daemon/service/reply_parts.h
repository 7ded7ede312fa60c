// Converts between the deltas of a reply and the messages of the gRPC API, which the journal also
// stores.

#pragma once

#include <string>
#include <utility>

#include "daemon/chat/reply/pipeline.h"
#include "drover/v1/inference.pb.h"

namespace drover {

template <typename Response>
std::string& TextOf(Response& response) {
  if constexpr (requires { response.content(); }) {
    return *response.mutable_content();
  } else {
    return *response.mutable_text();
  }
}

void FillLogprob(const wire::Token& token, v1::TokenLogprob& out);

// `finish` may be null.
template <typename Response>
Response ToResponse(const std::string& id, Delta delta, const v1::Finish* finish) {
  Response response;
  response.set_request_id(id);
  TextOf(response) = std::move(delta.text);
  if constexpr (requires { response.reasoning(); }) {
    response.set_reasoning(std::move(delta.reasoning));
    response.mutable_tool_calls()->Assign(delta.calls.begin(), delta.calls.end());
  }
  if constexpr (requires { response.continuation(); })
    response.set_continuation(std::move(delta.continuation));
  for (const wire::Token& token : delta.tokens) FillLogprob(token, *response.add_logprobs());
  response.mutable_prompt_ids()->Assign(delta.prompt_ids.begin(), delta.prompt_ids.end());
  response.mutable_completion_ids()->Assign(delta.ids.begin(), delta.ids.end());
  if (finish != nullptr) *response.mutable_finish() = *finish;
  return response;
}

// The inverse of ToResponse().
Delta DeltaOf(const v1::StreamChatResponse& part);

// Appends a part to the reply so far.
void AddPart(const v1::StreamChatResponse& part, v1::ChatResponse& whole);

}  // namespace drover
