#include "daemon/chat/tools/reply_parser.h"

#include "absl/strings/str_cat.h"
#include "tests/support/expect.h"
#include "tests/support/replies.h"

namespace drover::test {
namespace {

ReplyRules ParserRules(const std::string& format, bool unconstrained = true) {
  const OrderedJson schema = OrderedJson::parse(R"({"properties": {"s": {"type": "string"},
      "n": {"type": "integer"}, "o": {"anyOf": [{"type": "string"}, {"type": "null"}]}}})");
  return {.syntax = SampleFormats().at(format),
          .start = ReplyStart::kMayReason,
          .tools = {{"f", "", schema}, {"g", "", OrderedJson::object()}},
          .unconstrained = unconstrained,
          .calls_in_pieces = true};
}

// REASONING|CONTENT, and then each call as (NAME ARGUMENTS).
std::string Shown(const OrderedJson& reply) {
  if (!reply.contains("calls")) return reply.dump();
  std::string shown =
      reply["reasoning"].get<std::string>() + "|" + reply["content"].get<std::string>();
  for (const OrderedJson& call : reply["calls"])
    absl::StrAppend(&shown, "(", call[0].get<std::string>(), " ", call[1].get<std::string>(), ")");
  return shown;
}

std::string Read(const std::string& format, const std::string& said) {
  return Shown(ParsedHoweverCut(ParserRules(format), said));
}

TEST(ReplyParser, JsonCallsMayHoldTheirOwnMarkers) {
  EXPECT_EQ(Read("hermes",
                 "Sure.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"z\": 1, \"s\": "
                 "\"</tool_call>\"}}\n</tool_call>\n<tool_call>{\"name\":\"g\",\"arguments\":{}}"),
            R"(|Sure.(f {"z":1,"s":"</tool_call>"})(g {}))");
  EXPECT_EQ(Read("mistral",
                 R"(Hm[TOOL_CALLS]f[ARGS]{"s": "[TOOL_CALLS]"}[TOOL_CALLS]g[CALL_ID]abc[ARGS]{})"),
            R"(|Hm(f {"s":"[TOOL_CALLS]"})(g {}))");
}

TEST(ReplyParser, TaggedValuesTakeTheirTypesFromTheSchema) {
  EXPECT_EQ(Read("xml",
                 "<tool_call>\n<function=f>\n<parameter=s>\n42\n\n</parameter>\n"
                 "<parameter=n>\n42\n</parameter>\n<parameter=o>\n7\n</parameter>\n"
                 "<parameter=b>\nTrue\n</parameter>\n</function>\n</tool_call>\n"
                 "<tool_call>\n<function=g>\n</function>\n</tool_call>"),
            R"(|(f {"s":"42\n","n":42,"o":"7","b":true})(g {}))");
  EXPECT_EQ(
      Read("glm",
           "<tool_call>f\n<arg_key>o</arg_key>\n<arg_value>None</arg_value><arg_key>l</arg_key>"
           "<arg_value>[1, 'a']</arg_value></tool_call><tool_call>g</tool_call>"),
      R"(|(f {"o":null,"l":[1,"a"]})(g {}))");
}

TEST(ReplyParser, AKeyInATagMayHavePunctuation) {
  EXPECT_EQ(Read("xml", "<function=g><parameter=size (a=b,c)>\n1\n</parameter></function>"),
            R"x(|(g {"size (a=b,c)":1}))x");
}

TEST(ReplyParser, ContinuedReasoningKeepsItsFirstSpace) {
  ReplyRules rules = ParserRules("hermes");
  rules.start = ReplyStart::kInReasoning;
  rules.continues = true;
  EXPECT_EQ(Shown(ParsedHoweverCut(rules, " so</think>a")), " so|a");
}

TEST(ReplyParser, PythonAndGemmaLiteralsBecomeJson) {
  EXPECT_EQ(
      Read("python", "<|calls|>[f(s='it\\'s \"\\x41\"\n\\d', n=-3, l=[None, {'a': True},]), g()]"),
      R"(|(f {"s":"it's \"\u0041\"\n\\d","n":-3,"l":[null,{"a":true}]})(g {}))");
  EXPECT_EQ(Read("gemma", R"(<|tool_call>call:f{s:<|"|>a "\n" <|<|"|>,l:[{k:1}]}<tool_call|>)"),
            R"(|(f {"s":"a \"\\n\" <|","l":[{"k":1}]}))");
}

TEST(ReplyParser, ACallWithoutItsOpenerIsStillACall) {
  EXPECT_EQ(Read("xml", "Let me see.\n<function=g>\n</function>\n</tool_call>"),
            "|Let me see.(g {})");
  EXPECT_EQ(Read("hermes", R"(<think>a</think> {"name": "g", "arguments": {}})"), "a|(g {})");
  EXPECT_EQ(Read("llama", R"({"name": "g", "parameters": {}})"), "|(g {})");
  EXPECT_EQ(Read("llama", R"({"type": "function", "name": "g", "arguments": {}})"), "|(g {})");
  EXPECT_EQ(Read("python", "[g()]"), "|(g {})");
}

TEST(ReplyParser, ACallInReasoningCountsOnlyIfThatIsNeverClosed) {
  const std::string call = R"(<tool_call>{"name": "g", "arguments": {}}</tool_call>)";
  EXPECT_EQ(Read("hermes", "<think>So: " + call), "So:|(g {})");
  EXPECT_EQ(Read("hermes", "<think>So: " + call + " No.</think>Hi"), "So: " + call + " No.|Hi");
}

TEST(ReplyParser, HarmonyHeadersMayVary) {
  const std::string thought = "<|channel|>analysis<|message|>hm<|end|><|start|>assistant";
  for (const char* header : {"<|channel|>final", "<|channel|>final <|constrain|>JSON",
                             "<|channel|>commentary", " to=user<|channel|>final"}) {
    EXPECT_EQ(Read("harmony", absl::StrCat(header, "<|message|>ok")), "|ok");
    EXPECT_EQ(Read("harmony", absl::StrCat(thought, header, "<|message|>ok")), "hm|ok");
  }
  EXPECT_EQ(Read("harmony", "<|channel|>analysis<|message|>a <|channel|> b"), "a <|channel|> b|");
  for (const char* between : {"", "<|end|>", "<|end|>\n<|start|>assistant"}) {
    EXPECT_EQ(Read("harmony", absl::StrCat("<|channel|>analysis<|message|>hm", between,
                                           "<|channel|>final<|message|>ok")),
              "hm|ok");
  }
  for (const char* header : {" to=functions.f<|channel|>commentary json",
                             "<|channel|>commentary to=functions.f <|constrain|>json",
                             "<|channel|>analysis to=functions.f"}) {
    const std::string reply =
        absl::StrCat(thought, "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant",
                     header, R"(<|message|>{"n": 1})");
    EXPECT_EQ(Read("harmony", reply), R"(hm|Wait.(f {"n":1}))");
    EXPECT_TRUE(GrammarAllows(ReplyGrammarOf(ParserRules("harmony")), reply)) << reply;
  }
}

TEST(ReplyParser, AnAnswersWrapperIsRemovedEvenIfTheReasoningIsLeftOpen) {
  EXPECT_EQ(Read("python", "<think>hm</think><|text|>ok<|done|>"), "hm|ok");
  EXPECT_EQ(Read("python", "<think>hm<|text|>ok"), "hm|ok");
  EXPECT_EQ(Read("python", "It ends in <|done|>."), "|It ends in <|done|>.");
}

TEST(ReplyParser, WithoutAGrammarWhatOnlyLooksLikeACallIsContent) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"hermes", "a \n<tool_call>{\"name\": oops}</tool_call> b "},
      {"hermes", R"(<tool_call>{"name": "f", "arguments": {"n": oops}}</tool_call>)"},
      {"hermes", R"(<tool_call>{"name": "f", "argu)"},
      {"hermes", R"(Write {"name": "f", "arguments": {}})"},
      {"hermes", "a <tool_ca"},
      {"xml", "<tool_call><function=f><parameter=s>x</tool_call>"},
      {"glm", "<tool_call>not a name</tool_call>"},
      {"mistral", "[TOOL_CALLS]f[ARGS]{"},
      {"llama", R"({"name": "Ada", "parameters": {}})"}};
  for (const auto& [format, said] : cases) EXPECT_EQ(Read(format, said), "|" + said);
  EXPECT_EQ(Read("hermes", R"(Use <tool_call> so: <tool_call>{"name": "g", "arguments": {}})"),
            "|Use <tool_call> so:(g {})");
}

TEST(ReplyParser, AnInvalidCallFailsTheReply) {
  EXPECT_THAT(Read("hermes", R"(<tool_call>{"name": "h", "arguments": {}})"),
              testing::HasSubstr("not among the tools"));
  EXPECT_THAT(Read("hermes", R"(<tool_call>{"name": "f", "arguments": {"n": "1"}})"),
              testing::HasSubstr(R"(/n breaks \"type\")"));
}

TEST(ReplyParser, ArgumentsComeAsTheyAreWritten) {
  const ReplyRules rules = ParserRules("xml");
  ReplyParser parser(*rules.syntax, rules.tools, {.streams_calls = true});
  const auto push = [&](std::string_view text) {
    std::string all;
    for (const ReplyPart& part : parser.Push(text, Ending::kNotYet)) all += part.text;
    return all;
  };
  EXPECT_EQ(push("<tool_call>\n<function=f>\n<parameter=s>\nOne"), R"(f{"s":"One)");
  EXPECT_EQ(push(" \"two\"\n</para"), R"( \"two\")");
  EXPECT_EQ(push("meter>\n<parameter=o>\n" + std::string(70, 'x')),
            R"(","o":")" + std::string(70, 'x'));
}

TEST(ReplyParser, ACallThatALimitCutsLeaksNoMarkerAndCanBeSentBack) {
  for (const auto& [format, said] :
       std::map<std::string, std::string>{{"hermes",
                                           "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": "
                                           "\"a\\\"b\", \"n\": 12}}\n</tool_call>"},
                                          {"xml",
                                           "<tool_call>\n<function=f>\n<parameter=o>\nab\n</"
                                           "parameter>\n</function>\n</tool_call>"}}) {
    for (size_t size = std::string("<tool_call>").size(); size <= said.size(); ++size) {
      const OrderedJson reply =
          ParsedReply(ParserRules(format, false), {said.substr(0, size)}, true);
      EXPECT_EQ(reply["content"], "") << size;
      EXPECT_EQ(reply["finish"], "FINISH_REASON_LENGTH");
      for (const OrderedJson& call : reply["calls"])
        EXPECT_FALSE(RepairedArguments(call[1].get<std::string>()).contains("arguments")) << call;
    }
  }
}

TEST(ReplyParser, AControlTokenThatMarksNothingIsDropped) {
  const ReplyRules rules = ParserRules("hermes");
  ReplyParser parser(*rules.syntax, rules.tools, {});
  std::string text;
  for (const auto& [piece, control] :
       {std::pair("a", false), {"</think>", true}, {"</think>", false}}) {
    for (const ReplyPart& part : parser.Push(piece, Ending::kNotYet, control)) text += part.text;
  }
  EXPECT_EQ(text, "a</think>");
}

TEST(RepairedArguments, AnyTextBecomesAnObject) {
  for (const auto& [text, object] : std::map<std::string, std::string>{
           {"", "{}"},
           {"null", "{}"},
           {R"({"a": [1, {"b": "x\u00)", R"({"a":[1,{"b":"x"}]})"},
           {R"({"a": 1, "b)", R"({"a":1,"b":null})"},
           {R"({'a': True})", R"({"a":true})"},
           {R"("{\"a\": 1}")", R"({"a":1})"},
           {"[1]", R"({"arguments":"[1]"})"},
           {R"({"a": 1}{"a": 2})", R"({"arguments":"{\"a\": 1}{\"a\": 2}"})"}})
    EXPECT_EQ(RepairedArguments(text).dump(), object) << text;
}

}  // namespace
}  // namespace drover::test
