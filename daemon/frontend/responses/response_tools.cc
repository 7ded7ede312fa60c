#include "daemon/frontend/responses/response_tools.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "daemon/chat/tools/tool.h"
#include "daemon/frontend/common/tools.h"

namespace drover {
namespace {

v1::Tool ReadCustomTool(const BodyField& in, ResponseTools& tools) {
  v1::Tool tool;
  tool.set_name(in.Required("name").Text());
  tool.set_description(in["description"].Text());
  OrderedJson input = {{"type", "string"}};
  if (const BodyField format = in["format"];
      format && format.Required("type").OneOf({"text", "grammar"}) == "grammar") {
    const std::string definition = format.Required("definition").Text();
    if (format.Required("syntax").OneOf({"regex", "lark"}) == "regex") {
      input["pattern"] = absl::StrCat("^(?:", definition, ")$");
    } else {
      input["description"] = "Must match this Lark grammar:\n" + definition;
      tools.unenforced.push_back(format.name());
    }
  }
  tool.set_parameters(Dump({{"type", "object"},
                            {"properties", {{"input", input}}},
                            {"required", OrderedJson::array({"input"})},
                            {"additionalProperties", false}}));
  return tool;
}

void AddTool(const BodyField& in, const std::string& name_space, v1::ChatRequest& chat,
             ResponseTools& tools) {
  const BodyField type = in.Required("type");
  const bool custom = type.json() == "custom";
  if (!custom && type.json() != "function") return RefuseHostedTool(type);
  v1::Tool& tool = *chat.add_tools() =
      custom ? ReadCustomTool(in, tools) : ReadFunction(in, "parameters");
  const std::string function = FunctionName(name_space, tool.name());
  tools.by_function[function] = {tool.name(), name_space, custom};
  tool.set_name(function);
}

// The size of the byte or escape at the start of a JSON string's `source`, which may be cut off.
// The two escapes of a surrogate pair count as one.
size_t SourceSize(std::string_view source) {
  if (source[0] != '\\') return 1;
  if (!source.starts_with("\\u")) return 2;
  const bool high = source.size() >= 6 && absl::StrContains("dD", source[2]) &&
                    absl::StrContains("89abAB", source[3]);
  return high && std::string_view("\\u").starts_with(source.substr(6, 2)) ? 12 : 6;
}

}  // namespace

ResponseTools ReadResponseTools(const BodyField& tools, v1::ChatRequest& chat) {
  ResponseTools out;
  for (const BodyField& tool : tools.Items()) {
    if (tool["type"].json() != "namespace") {
      AddTool(tool, "", chat, out);
      continue;
    }
    const std::string name_space = tool.Required("name").Text();
    if (name_space.size() > kMaxToolName) {
      tool["name"].Expected(absl::StrCat("at most ", kMaxToolName, " bytes"));
      break;
    }
    for (const BodyField& inner : tool.Required("tools").Items())
      AddTool(inner, name_space, chat, out);
  }
  return out;
}

void UseFunctionNames(const ResponseTools& tools, v1::ToolChoice& choice) {
  std::map<std::string, std::vector<std::string>> functions;
  for (const auto& [function, tool] : tools.by_function) functions[tool.name].push_back(function);
  const auto rename = [&](std::string& name) {
    if (const std::vector<std::string>& found = functions[name]; found.size() == 1) name = found[0];
  };
  rename(*choice.mutable_name());
  std::ranges::for_each(*choice.mutable_allowed(), rename);
}

std::string FunctionName(std::string_view name_space, std::string_view name) {
  return absl::StrCat(name_space, name_space.empty() ? "" : ".", name);
}

std::string CustomArguments(std::string_view input) { return Dump({{"input", input}}); }

std::string CustomInput::Push(std::string_view arguments) {
  if (read_ == 0) read_ = arguments.find('"', arguments.find(':')) + 1;
  if (read_ == 0) return "";
  size_t end = read_;
  while (end < arguments.size() && arguments[end] != '"') {
    const size_t size = SourceSize(arguments.substr(end));
    if (end + size > arguments.size()) break;
    end += size;
  }
  const std::string_view source = arguments.substr(read_, end - read_);
  read_ = end;
  auto piece =
      ParseJson(absl::StrCat("\"", source, "\""), "the input").value_or("").get<std::string>();
  text_ += piece;
  return piece;
}

}  // namespace drover
