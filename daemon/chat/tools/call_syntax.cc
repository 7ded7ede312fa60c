#include "daemon/chat/tools/call_syntax.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace drover {
namespace {

bool TakeWord(std::string_view& text, std::string_view word) {
  std::string_view rest = absl::StripLeadingAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&rest, word)) return false;
  text = rest;
  return true;
}

std::optional<std::string_view> TakeUntil(std::string_view& text, std::string_view end) {
  const size_t size = text.find(end);
  if (size == std::string_view::npos) return std::nullopt;
  const std::string_view taken = text.substr(0, size);
  text.remove_prefix(size + end.size());
  return taken;
}

std::string TakeName(std::string_view& text, std::string_view ends) {
  const std::string_view name = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(name.size());
  return std::string(absl::StripAsciiWhitespace(name));
}

// Consumes the JSON object or array at the start of `text`. Returns null if there is none.
OrderedJson TakeJson(std::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  const size_t size = JsonExtent(text);
  if (size == std::string_view::npos) return nullptr;
  absl::StatusOr<OrderedJson> json = ParseJson(text.substr(0, size), "");
  text.remove_prefix(size);
  return json.ok() ? *std::move(json) : OrderedJson();
}

bool AddJsonCall(const OrderedJson& call, std::vector<ParsedCall>& calls) {
  if (!Field(call, "name").is_string()) return false;
  OrderedJson arguments = Field(call, call.contains("arguments") ? "arguments" : "parameters");
  if (arguments.is_null()) arguments = OrderedJson::object();
  if (arguments.is_string()) {
    const absl::StatusOr<OrderedJson> inner = ParseObject(arguments.get<std::string>(), "");
    if (inner.ok()) arguments = *inner;
  }
  calls.push_back({call["name"].get<std::string>(), arguments.dump()});
  return arguments.is_object();
}

bool OnlyTextOrNull(const OrderedJson& schema) {
  if (schema.is_array())
    return !schema.empty() && std::all_of(schema.begin(), schema.end(), OnlyTextOrNull);
  if (schema.is_object())
    return OnlyTextOrNull(Field(schema, schema.contains("anyOf") ? "anyOf" : "type"));
  return schema == "string" || schema == "null";
}

// Values between tags are unquoted, so the schema decides whether 42 is a string or a number.
OrderedJson TaggedArgument(std::string_view text, const OrderedJson& schema) {
  if (Field(schema, "type") == "string") return text;
  const std::string_view word = absl::StripAsciiWhitespace(text);
  const absl::StatusOr<OrderedJson> json = ParseJson(word == "True"    ? "true"
                                                     : word == "False" ? "false"
                                                     : word == "None"  ? "null"
                                                                       : word,
                                                     "");
  const bool fits = json.ok() && (!OnlyTextOrNull(schema) || json->is_string() || json->is_null());
  return fits ? *json : OrderedJson(text);
}

bool AddTaggedCall(std::string_view& text, bool xml, const std::vector<Tool>& tools,
                   std::vector<ParsedCall>& calls) {
  if (xml && !TakeWord(text, "<function=")) return false;
  const std::string name = TakeName(text, xml ? ">" : "<");
  if (xml && !TakeWord(text, ">")) return false;
  const auto tool = std::ranges::find(tools, name, &Tool::name);
  const OrderedJson none;
  const OrderedJson& properties =
      tool == tools.end() ? none : Field(tool->parameters, "properties");
  OrderedJson arguments = OrderedJson::object();
  while (TakeWord(text, xml ? "<parameter=" : "<arg_key>")) {
    const auto key = TakeUntil(text, xml ? ">" : "</arg_key>");
    if (!key || (!xml && !TakeWord(text, "<arg_value>"))) return false;
    const auto value = TakeUntil(text, xml ? "</parameter>" : "</arg_value>");
    if (!value) return false;
    const std::string field(absl::StripAsciiWhitespace(*key));
    arguments[field] =
        TaggedArgument(xml ? absl::StripSuffix(absl::StripPrefix(*value, "\n"), "\n") : *value,
                       Field(properties, field));
  }
  calls.push_back({name, arguments.dump()});
  return (!xml || TakeWord(text, "</function>")) && TakeWord(text, "</tool_call>");
}

bool AddMistralCalls(std::string_view& text, std::vector<ParsedCall>& calls) {
  const std::string name = TakeName(text, "[{");
  if (name.empty()) {
    const OrderedJson list = TakeJson(text);
    return list.is_array() && std::all_of(list.begin(), list.end(), [&](const OrderedJson& call) {
             return AddJsonCall(call, calls);
           });
  }
  if (TakeWord(text, "[CALL_ID]")) TakeName(text, "[");
  TakeWord(text, "[ARGS]");
  const OrderedJson arguments = TakeJson(text);
  calls.push_back({name, arguments.dump()});
  return arguments.is_object();
}

// Llama's calls have no marker, so they count only if they are the whole reply and name known
// tools.
bool AddLlamaCalls(std::string_view& text, const std::vector<Tool>& tools,
                   std::vector<ParsedCall>& calls) {
  do {
    if (!AddJsonCall(TakeJson(text), calls) ||
        std::ranges::count(tools, calls.back().name, &Tool::name) == 0)
      return false;
    TakeWord(text, ";");
  } while (!absl::StripLeadingAsciiWhitespace(text).empty());
  return true;
}

bool AddCalls(std::string_view& text, ToolFormat format, const std::vector<Tool>& tools,
              std::vector<ParsedCall>& calls) {
  switch (format) {
    case ToolFormat::kHermes:
      return AddJsonCall(TakeJson(text), calls) &&
             (TakeWord(text, "</tool_call>") || absl::StripLeadingAsciiWhitespace(text).empty());
    case ToolFormat::kXml:
    case ToolFormat::kGlm:
      return AddTaggedCall(text, format == ToolFormat::kXml, tools, calls);
    case ToolFormat::kLlama:
      return AddLlamaCalls(text, tools, calls);
    default:
      return AddMistralCalls(text, calls);
  }
}

}  // namespace

std::vector<ParsedCall> ReadCalls(std::string_view& text, ToolFormat format,
                                  const std::vector<Tool>& tools) {
  std::string_view rest = text;
  std::vector<ParsedCall> calls;
  if (!AddCalls(rest, format, tools, calls) || calls.empty() ||
      !std::ranges::all_of(calls, IsToolName, &ParsedCall::name))
    return {};
  text = rest;
  return calls;
}

}  // namespace drover
