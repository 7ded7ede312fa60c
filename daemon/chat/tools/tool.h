#pragma once

#include <string>
#include <vector>

#include "daemon/chat/json/json.h"
#include "drover/v1/generation.pb.h"

namespace drover {

// How a family of models writes a tool call.
enum class ToolFormat {
  kNone,
  kHermes,   // <tool_call>{"name": ..., "arguments": {...}}</tool_call>
  kXml,      // <tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>
  kGlm,      // <tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>
  kLlama,    // {"name": ..., "parameters": {...}} as the whole reply
  kMistral,  // [TOOL_CALLS]NAME[ARGS]{...}
  kMistralList,  // [TOOL_CALLS][{"name": ..., "arguments": {...}}]
};

// Detects the format from `rendered`, a rendered conversation that calls the function `name`.
ToolFormat DetectToolFormat(std::string_view rendered, std::string_view name);

// The format's markers, which may be control tokens. The first opens a call.
std::vector<std::string_view> MarkersOf(ToolFormat format);

struct Tool {
  std::string name;
  std::string description;
  OrderedJson parameters;
};

absl::StatusOr<std::vector<Tool>> ReadTools(
    const google::protobuf::RepeatedPtrField<v1::Tool>& tools);

bool IsToolName(std::string_view name);

// An id of nine letters and digits, the only form that Mistral's templates accept.
std::string ToolCallId(uint64_t number);

}  // namespace drover
