#include "daemon/frontend/common/tools.h"

#include "absl/strings/str_cat.h"
#include "lib/text/display.h"

namespace drover {
namespace {

bool NamesHostedTool(const BodyField& choice) {
  const BodyField type = choice["type"];
  return type && type.json() != "function" && type.json() != "custom" && !choice["function"];
}

void ReadAllowedTools(const BodyField& allowed, v1::ToolChoice& out) {
  const BodyField mode = allowed["mode"];
  if (mode && mode.json() != "auto" && mode.json() != "required") mode.Expected("auto or required");
  if (mode.json() == "required") out.set_mode(v1::TOOL_MODE_REQUIRED);
  const BodyField tools = allowed.Required("tools");
  for (const BodyField& tool : tools.Items()) {
    if (NamesHostedTool(tool)) RefuseHostedTool(tool["type"]);
    out.add_allowed((tool["function"] ? tool["function"] : tool).Required("name").Text());
  }
  if (!out.allowed().empty()) return;
  if (mode.json() == "required") tools.Fail("may not be empty when a call is required");
  out.set_mode(v1::TOOL_MODE_NONE);
}

}  // namespace

v1::Tool ReadFunction(const BodyField& function, std::string_view schema_key) {
  v1::Tool tool;
  tool.set_name(function.Required("name").Text());
  tool.set_description(function["description"].Text());
  tool.set_parameters(function[schema_key].TextOrJson());
  tool.set_strict(function["strict"].Bool().value_or(false));
  return tool;
}

void ReadFunctionTools(const BodyField& tools, v1::ChatRequest& chat) {
  for (const BodyField& item : tools.Items()) {
    if (const std::string type = item["type"].Text(); !type.empty() && type != "function")
      item["type"].Expected(R"("function")");
    *chat.add_tools() = ReadFunction(item.Required("function"), "parameters");
  }
}

void ReadToolCalls(const BodyField& calls, v1::Message& message) {
  for (const BodyField& item : calls.Items()) {
    v1::ToolCall& call = *message.add_tool_calls();
    call.set_id(item["id"].Text());
    item.Accept({"type", "index"});
    const BodyField function = item.Required("function");
    function.Accept({"index"});
    call.set_name(function.Required("name").Text());
    call.set_arguments(function["arguments"].TextOrJson());
  }
}

v1::ToolChoice ReadToolChoice(const BodyField& body) {
  v1::ToolChoice out;
  if (const auto parallel = body["parallel_tool_calls"].Bool()) out.set_parallel(*parallel);
  const BodyField choice = body["tool_choice"];
  if (choice.json().is_object()) {
    if (choice["type"].json() == "allowed_tools") {
      ReadAllowedTools(choice["allowed_tools"] ? choice["allowed_tools"] : choice, out);
    } else if (NamesHostedTool(choice)) {
      RefuseHostedTool(choice["type"]);
    } else {
      // The Responses API has the name at the top.
      out.set_name((choice["name"] ? choice : choice.Required("function")).Required("name").Text());
      out.set_mode(v1::TOOL_MODE_REQUIRED);
    }
  } else if (choice.json() == "none") {
    out.set_mode(v1::TOOL_MODE_NONE);
  } else if (choice.json() == "required") {
    out.set_mode(v1::TOOL_MODE_REQUIRED);
  } else if (choice && choice.json() != "auto") {
    choice.Expected("auto, none, required, or an object that names a function");
  }
  return out;
}

void RefuseHostedTool(const BodyField& type) {
  type.Fail(absl::StrCat("is ", Quoted(type.Text()),
                         ", a hosted or built-in tool, which Drover does not have; "
                         "leave it out, or define it as a function that your program runs"));
}

}  // namespace drover
