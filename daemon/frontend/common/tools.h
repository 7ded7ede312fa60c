// Reads tools and tool calls, in the forms that several dialects share.
#pragma once

#include "daemon/frontend/http/body_field.h"
#include "drover/v1/inference.pb.h"

namespace drover {

// Reads an object with `name`, `description`, `strict`, and a schema under `schema_key`.
v1::Tool ReadFunction(const BodyField& function, std::string_view schema_key);
// Reads a list of tools that each have a `function`, as in a chat completion.
void ReadFunctionTools(const BodyField& tools, v1::ChatRequest& chat);
// Reads a list of calls that each have a `function`.
void ReadToolCalls(const BodyField& calls, v1::Message& message);
// Reads OpenAI's `tool_choice` and `parallel_tool_calls`.
v1::ToolChoice ReadToolChoice(const BodyField& body);
// Fails the `type` of a tool that the API's own provider would run or define.
void RefuseHostedTool(const BodyField& type);

}  // namespace drover
