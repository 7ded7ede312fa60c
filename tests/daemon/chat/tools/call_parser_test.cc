#include "daemon/chat/tools/call_parser.h"

#include "absl/strings/str_cat.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

// Returns plain text unchanged, and each tool call as (NAME ARGUMENTS). Checks that the result does
// not depend on how the input is split.
std::string CallsIn(ToolFormat format, const std::string& said) {
  const std::vector<Tool> tools = {
      {"f", "", OrderedJson::parse(R"({"properties": {"s": {"type": "string"},
      "n": {"type": "integer"}, "o": {"anyOf": [{"type": "string"}, {"type": "null"}]}}})")}};
  std::string first;
  for (size_t split = 0; split <= said.size(); ++split) {
    CallParser parser(format, tools);
    std::string shown;
    for (const bool last : {false, true}) {
      for (const auto& part :
           parser.Push(last ? said.substr(split) : said.substr(0, split), last)) {
        const auto* call = std::get_if<ParsedCall>(&part);
        shown += call != nullptr ? absl::StrCat("(", call->name, " ", call->arguments, ")")
                                 : std::get<std::string>(part);
      }
    }
    if (split == 0) first = shown;
    EXPECT_EQ(shown, first) << split;
  }
  return first;
}

TEST(ToolCalls, Hermes) {
  EXPECT_EQ(CallsIn(ToolFormat::kHermes,
                    "Sure.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"z\": 1, \"s\": "
                    "\"</tool_call>\"}}\n</tool_call>\n"
                    "<tool_call>{\"name\": \"g\"}</tool_call>\n"),
            R"(Sure.(f {"z":1,"s":"</tool_call>"})(g {}))");
}

TEST(ToolCalls, XmlTakesTypesFromTheSchema) {
  EXPECT_EQ(CallsIn(ToolFormat::kXml,
                    "<tool_call>\n<function=f>\n<parameter=s>\n42\n\n</"
                    "parameter>\n<parameter=n>\n42\n</parameter>\n"
                    "<parameter=o>\n7\n</parameter>\n<parameter=b>\nTrue\n</parameter>\n</"
                    "function>\n</tool_call>\n"
                    "<tool_call>\n<function=g>\n</function>\n</tool_call>"),
            R"((f {"s":"42\n","n":42,"o":"7","b":true})(g {}))");
}

TEST(ToolCalls, Glm) {
  EXPECT_EQ(CallsIn(ToolFormat::kGlm,
                    "<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>a "
                    "b</arg_value><arg_key>l</arg_key><arg_value>[1]</arg_value>"
                    "</tool_call><tool_call>g</tool_call>"),
            R"((f {"s":"a b","l":[1]})(g {}))");
}

TEST(ToolCalls, Mistral) {
  EXPECT_EQ(
      CallsIn(ToolFormat::kMistral,
              R"(Hm[TOOL_CALLS]f[ARGS]{"s": "[TOOL_CALLS]"}[TOOL_CALLS]g[CALL_ID]abc[ARGS]{})"),
      R"(Hm(f {"s":"[TOOL_CALLS]"})(g {}))");
  EXPECT_EQ(CallsIn(ToolFormat::kMistralList,
                    R"([TOOL_CALLS] [{"name": "f", "arguments": "{\"n\": 1}"}, {"name": "g"}])"),
            R"((f {"n":1})(g {}))");
}

TEST(ToolCalls, Llama) {
  EXPECT_EQ(CallsIn(ToolFormat::kLlama,
                    R"(<|python_tag|>{"name": "f", "parameters": {"n": 1}}; {"name": "f"})"),
            R"((f {"n":1})(f {}))");
}

TEST(ToolCalls, WhatOnlyLooksLikeOneIsContent) {
  const std::vector<std::pair<ToolFormat, std::string>> cases = {
      {ToolFormat::kHermes, "a \n<tool_call>{\"name\": oops}</tool_call> b "},
      {ToolFormat::kHermes, R"(<tool_call>{"name": "f", "argu)"},
      {ToolFormat::kHermes, "a <tool_ca"},
      {ToolFormat::kXml, "<tool_call><function=f><parameter=s>x</tool_call>"},
      {ToolFormat::kGlm, "<tool_call>not a name</tool_call>"},
      {ToolFormat::kMistral, "[TOOL_CALLS]f[ARGS]{"},
      {ToolFormat::kLlama, R"({"name": "Ada"})"},
      {ToolFormat::kLlama, R"({"name": "f"} is how to call it)"}};
  for (const auto& [format, said] : cases) EXPECT_EQ(CallsIn(format, said), said);
  EXPECT_EQ(
      CallsIn(ToolFormat::kHermes, R"(Use <tool_call> so: <tool_call>{"name": "f"}</tool_call>)"),
      "Use <tool_call> so:(f {})");
}

}  // namespace
}  // namespace drover::test
