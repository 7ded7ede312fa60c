// Reasoning, response formats and tool calls, through the real worker.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using Turn = Served;

TestModel Thinker(const std::vector<std::string>& pieces) {
  TestModel model = Says(pieces);
  model.chat_template += "{{ '<think></think>' if enable_thinking is false }}";
  return model;
}

v1::StreamChatRequest WithTool(v1::StreamChatRequest request) {
  v1::Tool& tool = *request.add_tools();
  tool.set_name("get");
  tool.set_parameters(R"({"type": "object", "required": ["city", "days"], "properties": {
      "city": {"type": "string", "enum": ["Oslo"], "description": null}, "days": {"type": "integer", "minimum": 3, "maximum": 3}}})");
  return request;
}

TEST_F(Turn, ReasoningIsApartAndCounted) {
  Serve(Thinker({"<think>", "one.", " two.", " three.", "</think>", "\n\n", "Yes", "...", " no"}));
  v1::StreamChatRequest request = Ask("hi", 50);
  request.mutable_sampling()->add_stop(".");
  const v1::ChatResponse whole = Must(client().Chat(Whole(request)));
  EXPECT_EQ(whole.reasoning() + "|" + whole.content(), "one. two. three.|Yes");
  EXPECT_EQ(whole.finish().usage().reasoning_tokens(), 3);
  EXPECT_TRUE(Stream(client(), Ask("hi", 3)).finish.reasoning_cut());
}

TEST_F(Turn, AtItsBudgetReasoningIsClosedForTheModel) {
  TestModel model = Says({"<think>", "hmm", " more", "</think>", "Answer"});
  model.controls = {"</think>"};
  Serve(model);
  v1::StreamChatRequest request = Ask("hi");
  request.set_reasoning_budget(1);
  const Streamed limited = Stream(client(), request);
  EXPECT_EQ(limited.reasoning + "|" + limited.text, "hmm|Answer");
  request.clear_reasoning_budget();
  request.set_template_arguments(R"({"enable_thinking": false})");
  const Streamed off = Stream(client(), request);
  EXPECT_EQ(off.reasoning + "|" + off.text, "|Answer");
}

TEST_F(Turn, TheGrammarStartsAfterTheReasoningAndAStopStillCutsIt) {
  Serve(Thinker(
      {"<think>", "not JSON, }", "</think>", "\n\n", R"({"a": 1,)", R"( "b": 2})", " and more"}));
  v1::StreamChatRequest request = Ask("hi", 50);
  *request.add_messages() = request.messages(0);
  request.mutable_messages(0)->set_role("system");
  request.mutable_response_format()->set_json_object(true);
  const Streamed json = Stream(client(), request);
  EXPECT_EQ(json.reasoning + "|" + json.text, R"(not JSON, }|{"a": 1, "b": 2})");
  request.mutable_sampling()->add_stop(",");
  const Streamed cut = Stream(client(), request);
  EXPECT_EQ(cut.text + "|" + cut.finish.matched_stop(), R"({"a": 1|,)");
}

TEST_F(Turn, AGrammarSurvivesACrashAndABadOneIsTheRequestsFault) {
  ServeFaulty();
  v1::StreamChatRequest request = Ask("CRASH", 100);
  request.mutable_response_format()->set_grammar(R"(root ::= "(" (" ant" | " bee"){12} ")x")");
  const Streamed reply = Stream(client(), request);
  EXPECT_THAT(reply.text, testing::MatchesRegex(R"(\(( ant| bee){12}\)x)"));
  EXPECT_EQ(reply.finish.resumes(), 1);
  EXPECT_EQ(Stream(client(), request).text, reply.text);

  request.mutable_response_format()->set_grammar("root ::= oops");
  EXPECT_EQ(ReasonName(Stream(client(), request).status), "INVALID_ARGUMENT");
  request.mutable_response_format()->set_grammar(R"(root ::= "Z")");
  (*request.mutable_sampling()->mutable_logit_bias())[kFirstByte + 'Z'] = -100;
  EXPECT_THAT(ErrorOf(Stream(client(), request).status), HasSubstr("allows no further token"));
  EXPECT_EQ(daemon().Worker().restarts(), 1);
}

TEST_F(Turn, ParallelCallsAreParsedAndToolChoiceLimitsThem) {
  TestModel model =
      Says({"Well.\n", R"(<tool_call>{"name": "get", "arguments": {"days": 1}})", "</tool_call>\n",
            R"(<tool_call>{"name": "get", "arguments": {}}</tool_call>)"});
  model.chat_template = ToolTemplate(kHermesCall);
  Serve(model);
  v1::StreamChatRequest request = Ask("hi");
  request.add_tools()->set_name("get");
  const Streamed reply = Stream(client(), request);
  EXPECT_EQ(reply.text, "Well.");
  EXPECT_EQ(reply.finish.reason(), v1::FINISH_REASON_TOOL_CALLS);
  ASSERT_EQ(reply.calls.size(), 2);
  EXPECT_EQ(reply.calls[0].arguments() + reply.calls[1].arguments(), R"({"days":1}{})");
  EXPECT_EQ(reply.calls[1].index(), 1);
  EXPECT_NE(reply.calls[0].id(), reply.calls[1].id());
  request.mutable_tool_choice()->set_parallel(false);
  EXPECT_EQ(Must(client().Chat(Whole(request))).tool_calls_size(), 1);
  request.mutable_tool_choice()->set_mode(v1::TOOL_MODE_NONE);
  EXPECT_THAT(Stream(client(), request).calls, testing::IsEmpty());
}

class EachFormat : public Served, public testing::WithParamInterface<std::string_view> {};

TEST_P(EachFormat, ARequiredCallIsMadeByAModelThatWouldNotEvenThroughACrash) {
  TestModel model = Says({"never"});
  model.chat_template = ToolTemplate(GetParam());
  model.controls = {"[TOOL_CALLS]", "[ARGS]"};
  Serve(model, FaultyProgram());
  v1::StreamChatRequest request = WithTool(Ask("CRASH", 3000));
  request.mutable_tool_choice()->set_name("get");
  const Streamed named = Stream(client(), request);
  Must(named.status);
  ASSERT_EQ(named.calls.size(), 1) << named.text;
  EXPECT_EQ(named.text + named.calls[0].name(), "get");
  EXPECT_THAT(named.calls[0].arguments(),
              testing::AnyOf(R"({"city":"Oslo","days":3})", R"({"days":3,"city":"Oslo"})"));
  EXPECT_EQ(named.finish.resumes(), 1);
  request.mutable_tool_choice()->clear_name();
  request.mutable_tool_choice()->set_mode(v1::TOOL_MODE_REQUIRED);
  EXPECT_EQ(Stream(client(), request).finish.reason(), v1::FINISH_REASON_TOOL_CALLS);
}

INSTANTIATE_TEST_SUITE_P(
    Tools, EachFormat,
    testing::Values(
        kHermesCall, "", "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments|tojson }}",
        "<call>{{ f.name }}{% for k, v in f.arguments.items() %}<key>{{ k }}</key><value>"
        "{{ v if v is string else v|tojson }}</value>{% endfor %}</call>",
        "<call>{{ f.name }}({% for k, v in f.arguments.items() %}{{ k }}={{ v|tojson }}"
        "{{ ', ' if not loop.last }}{% endfor %})</call>",
        R"({"name": "{{ f.name }}", "parameters": {{ f.arguments|tojson }}})"));

TEST_F(Turn, SettingsOverrideTheTemplateAndTheMarkersAndAddStops) {
  TestModel model = Says({"((", "hmm", "))", "User: 1. 2.", " 3. 4.", " 5. 6."});
  model.add_bos = true;
  dir.Write("own.jinja", "{{ mood }}:{{ messages[0].content }}\r\n");
  Serve(model, "",
        "chat_template = 'own.jinja'\nreasoning_markers = ['((', '))']\nstop = "
        "['5.']\ntrim_role_markers = true");
  v1::StreamChatRequest request = Ask("hi");
  request.set_template_arguments(R"({"mood": "calm"})");
  v1::RenderRequest render;
  *render.mutable_chat() = Whole(request);
  const v1::RenderResponse prompt = Must(client().Render(render));
  EXPECT_EQ(prompt.prompt(), "calm:hi");
  EXPECT_THAT(prompt.pieces(), testing::ElementsAre("<s>", "c", "a", "l", "m", ":", "h", "i"));
  const Streamed reply = Stream(client(), request);
  EXPECT_EQ(reply.reasoning + "|" + reply.text, "hmm|1. 2. 3. 4.");
  for (const char* stop : {"3.", "5."}) request.mutable_sampling()->add_stop(stop);
  EXPECT_EQ(Stream(client(), request).finish.matched_stop(), "3.");
}

TEST_F(Turn, AControlTokenThatOnlyTheTemplateKnowsAsTheCloserEndsTheReply) {
  TestModel model = Says({"done", "<|over|>", " and on"});
  model.controls = {"<|over|>"};
  model.chat_template = "{% for m in messages %}{{ m.content }}<|over|>{% endfor %}:";
  Serve(model);
  EXPECT_EQ(Stream(client(), Ask("hi")).text, "done");
}

}  // namespace
}  // namespace drover::test
