#include "daemon/service/reply_parts.h"

#include "lib/text/utf8.h"

namespace drover {
namespace {

wire::Token TokenOf(const v1::TokenLogprob& logprob) {
  wire::Token token;
  token.set_id(logprob.id());
  token.set_text(logprob.raw());
  token.set_logprob(logprob.logprob());
  for (const v1::TokenLogprob& other : logprob.top()) *token.add_top() = TokenOf(other);
  return token;
}

}  // namespace

void FillLogprob(const wire::Token& token, v1::TokenLogprob& out) {
  out.set_id(token.id());
  out.set_text(ToValidUtf8(token.text()));
  out.set_raw(token.text());
  out.set_logprob(token.logprob());
  for (const wire::Token& other : token.top()) FillLogprob(other, *out.add_top());
}

Delta DeltaOf(const v1::StreamChatResponse& part) {
  Delta delta{.reasoning = part.reasoning(),
              .text = part.content(),
              .calls = {part.tool_calls().begin(), part.tool_calls().end()},
              .prompt_ids = {part.prompt_ids().begin(), part.prompt_ids().end()},
              .ids = {part.completion_ids().begin(), part.completion_ids().end()}};
  for (const v1::TokenLogprob& logprob : part.logprobs()) delta.tokens.push_back(TokenOf(logprob));
  return delta;
}

void AddPart(const v1::StreamChatResponse& part, v1::ChatResponse& whole) {
  *whole.mutable_content() += part.content();
  *whole.mutable_reasoning() += part.reasoning();
  for (const v1::ToolCall& call : part.tool_calls()) {
    if (call.name().empty() && !whole.tool_calls().empty()) {
      *whole.mutable_tool_calls()->rbegin()->mutable_arguments() += call.arguments();
    } else {
      *whole.add_tool_calls() = call;
    }
  }
  whole.mutable_logprobs()->MergeFrom(part.logprobs());
  whole.mutable_prompt_ids()->MergeFrom(part.prompt_ids());
  whole.mutable_completion_ids()->MergeFrom(part.completion_ids());
  if (part.has_finish()) *whole.mutable_finish() = part.finish();
}

}  // namespace drover
