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

}  // namespace

ToolFormat DetectToolFormat(std::string_view rendered, std::string_view name) {
  const auto has = [&](std::string_view before, std::string_view after = "") {
    return absl::StrContains(rendered, absl::StrCat(before, name, after));
  };
  if (has("<tool_call>\n<function=", ">")) return ToolFormat::kXml;
  if (has("<tool_call>") && absl::StrContains(rendered, "<arg_key>")) return ToolFormat::kGlm;
  if (has("[TOOL_CALLS]", "[")) return ToolFormat::kMistral;
  if (absl::StrContains(rendered, "[TOOL_CALLS]")) return ToolFormat::kMistralList;
  if (has("<tool_call>\n{\"name\": \"") || has("<tool_call>{\"name\": \""))
    return ToolFormat::kHermes;
  if (has("\n\n{\"name\": \"", "\", \"parameters\": ") &&
      absl::StrContains(rendered, "<|end_header_id|>"))
    return ToolFormat::kLlama;
  return ToolFormat::kNone;
}

std::vector<std::string_view> MarkersOf(ToolFormat format) {
  switch (format) {
    case ToolFormat::kNone:
      return {};
    case ToolFormat::kLlama:
      return {"<|python_tag|>"};
    case ToolFormat::kMistral:
    case ToolFormat::kMistralList:
      return {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"};
    default:
      return {"<tool_call>", "</tool_call>", "<arg_key>",
              "</arg_key>",  "<arg_value>",  "</arg_value>"};
  }
}

bool IsToolName(std::string_view name) {
  return !name.empty() && name.size() <= 128 && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-.:/", c);
  });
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
    list.push_back({tool.name(), tool.description(), std::move(parameters)});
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
