#pragma once

#include <string>
#include <vector>

#include "daemon/chat/json/json.h"
#include "drover/v1/generation.pb.h"

namespace drover {

inline constexpr size_t kMaxToolName = 128;

struct Tool {
  std::string name;
  std::string description;
  OrderedJson parameters;
  bool strict = false;  // The arguments have only the properties that the schema lists.
};

// A call in a conversation's history.
struct PastCall {
  std::string id;
  std::string name;
  OrderedJson arguments;  // An object.
};

absl::StatusOr<std::vector<Tool>> ReadTools(
    const google::protobuf::RepeatedPtrField<v1::Tool>& tools);

// Null if there is none of that name.
const Tool* FindTool(const std::vector<Tool>& tools, std::string_view name);

// The tool in OpenAI's form, which chat templates expect.
OrderedJson ToolJson(const Tool& tool, bool with_empty_description);

bool IsToolNameChar(char c);

// An id of nine letters and digits, the only form that Mistral's templates accept.
std::string ToolCallId(uint64_t number);

}  // namespace drover
