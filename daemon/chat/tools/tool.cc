#include "daemon/chat/tools/tool.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxTools = 1024;

void DropNullDescriptions(OrderedJson& json) {
  if (json.is_object() && json.contains("description") && json["description"].is_null())
    json.erase("description");
  if (!json.is_structured()) return;
  for (OrderedJson& inner : json) DropNullDescriptions(inner);
}

bool IsToolName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxToolName && std::ranges::all_of(name, IsToolNameChar);
}

}  // namespace

bool IsToolNameChar(char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-.:/", c); }

const Tool* FindTool(const std::vector<Tool>& tools, std::string_view name) {
  const auto tool = std::ranges::find(tools, name, &Tool::name);
  return tool == tools.end() ? nullptr : &*tool;
}

OrderedJson ToolJson(const Tool& tool, bool with_empty_description) {
  OrderedJson function = {{"name", tool.name}};
  if (!tool.description.empty() || with_empty_description)
    function["description"] = tool.description;
  function["parameters"] = tool.parameters;
  return {{"type", "function"}, {"function", std::move(function)}};
}

absl::StatusOr<std::vector<Tool>> ReadTools(
    const google::protobuf::RepeatedPtrField<v1::Tool>& tools) {
  if (tools.size() > kMaxTools)
    return Failure(Reason::kInvalidArgument, "there are more than ", kMaxTools, " tools");
  std::vector<Tool> list;
  std::set<std::string> names;
  for (const v1::Tool& tool : tools) {
    if (!IsToolName(tool.name()) || !names.insert(tool.name()).second) {
      return Failure(Reason::kInvalidArgument, "the tool name ", Quoted(tool.name()),
                     " must be used once, and be 1 to 128 letters, digits and _-.:/");
    }
    ASSIGN_OR_RETURN(OrderedJson parameters,
                     ParseObject(tool.parameters(), "the parameters of " + tool.name()));
    DropNullDescriptions(parameters);
    if (parameters.empty())
      parameters = {{"type", "object"}, {"properties", OrderedJson::object()}};
    list.push_back({tool.name(), tool.description(), std::move(parameters), tool.strict()});
  }
  return list;
}

std::string ToolCallId(uint64_t number) {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string id;
  for (; id.size() < 9; number /= kDigits.size()) id += kDigits[number % kDigits.size()];
  return id;
}

}  // namespace drover
