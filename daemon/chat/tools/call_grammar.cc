#include "daemon/chat/tools/call_grammar.h"

#include "absl/strings/str_cat.h"
#include "daemon/chat/grammar/schema.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr uint64_t kMaxParallelCalls = 16;

absl::StatusOr<std::string> OneCall(Grammar& grammar, ToolFormat format, const Tool& tool) {
  const std::string what = "the parameters of " + tool.name;
  const auto wrapped = [](const std::string& before, const std::string& inner,
                          std::string_view after) {
    return absl::StrCat(Grammar::Literal(before), " ", inner, " ", Grammar::Literal(after));
  };
  if (format == ToolFormat::kXml) {
    ASSIGN_OR_RETURN(
        const std::string tags,
        AddTaggedSchema(grammar, tool.parameters,
                        {"<parameter=", ">\n", "\n</parameter>\n", "</parameter>"}, what));
    return wrapped("<tool_call>\n<function=" + tool.name + ">\n", tags,
                   "</function>\n</tool_call>");
  }
  if (format == ToolFormat::kGlm) {
    // Some GLM versions put line breaks between the tags, but none requires them.
    ASSIGN_OR_RETURN(const std::string tags, AddTaggedSchema(grammar, tool.parameters,
                                                             {"<arg_key>", "</arg_key><arg_value>",
                                                              "</arg_value>", "</arg_value>"},
                                                             what));
    return wrapped("<tool_call>" + tool.name, R"("\n"? )" + tags + R"( "\n"?)", "</tool_call>");
  }
  OrderedJson schema = tool.parameters;
  schema["type"] = "object";
  ASSIGN_OR_RETURN(const std::string json, AddSchema(grammar, schema, what));
  const std::string named = R"({"name": ")" + tool.name;
  if (format == ToolFormat::kHermes)
    return wrapped("<tool_call>\n" + named + R"(", "arguments": )", json, "}\n</tool_call>");
  if (format == ToolFormat::kMistral)
    return wrapped("[TOOL_CALLS]" + tool.name + "[ARGS]", json, "");
  return wrapped(
      named + (format == ToolFormat::kLlama ? R"(", "parameters": )" : R"(", "arguments": )"), json,
      "}");
}

}  // namespace

absl::StatusOr<std::string> AddCallGrammar(Grammar& grammar, ToolFormat format,
                                           const std::vector<Tool>& tools, bool parallel) {
  std::vector<std::string> choices;
  for (const Tool& tool : tools) {
    ASSIGN_OR_RETURN(choices.emplace_back(), OneCall(grammar, format, tool));
  }
  // Llama 3's templates refuse a turn with several calls.
  const uint64_t most = parallel && format != ToolFormat::kLlama ? kMaxParallelCalls : 1;
  if (format != ToolFormat::kMistralList)
    return grammar.List(grammar.AnyOf(choices), R"("\n"?)", 1, most);
  return absl::StrCat(R"("[TOOL_CALLS]" " "? "[" )",
                      grammar.List(grammar.AnyOf(choices), R"(", ")", 1, most), R"( "]")");
}

}  // namespace drover
