// The pieces of responses that several dialects share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "daemon/chat/json/json.h"
#include "daemon/service/request.h"

namespace drover {

// A server-sent event with a name. `json` must be one line.
std::string NamedEvent(std::string_view name, std::string_view json);
// An SSE comment, which clients skip.
inline constexpr std::string_view kKeepAliveComment = ": keep-alive\n\n";

// The value of `drover` in a finished reply. `unread` are the request's fields that had no effect.
OrderedJson DroverJson(const v1::Finish& finish, const std::vector<std::string>& unread);

// A list of objects with `token`, `logprob`, `bytes` and `top_logprobs`.
OrderedJson LogprobsJson(std::span<const wire::Token> tokens);

// Writes a list as text. As JSON values, millions of floats would take ten times the memory, and
// print twice the digits.
void AppendFloats(std::span<const float> values, std::string& out);

// The arguments of a finished call, which the reply pipeline has checked to be JSON.
inline OrderedJson ArgumentsJson(std::string_view arguments) {
  return ParseJson(arguments, "the arguments").value_or(OrderedJson::object());
}

inline OrderedJson TextOrNull(std::string_view text) {
  return text.empty() ? OrderedJson() : OrderedJson(text);
}

}  // namespace drover
