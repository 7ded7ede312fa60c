// What agents rely on, through the real worker: valid calls, live streams, and their own histories.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

constexpr std::string_view kChatPath = "/v1/chat/completions";

class Agent : public Served {
 protected:
  HttpReply Chat(const Json& more) {
    Json body = ChatBody("hi", {{"max_tokens", 300}});
    body.update(more);
    return Http().Post(std::string(kChatPath), body);
  }
  Json Message(const Json& more) { return Chat(more).json()["choices"][0]["message"]; }
};

Json WithTools(std::string_view city = R"({"type": "string"})", Json more = Json::object()) {
  const Json parameters = {{"properties", {{"city", Json::parse(city)}}}, {"required", {"city"}}};
  for (const char* name : {"get", "put"}) {
    more["tools"].push_back(
        {{"type", "function"},
         {"function", {{"name", name}, {"strict", true}, {"parameters", parameters}}}});
  }
  return more;
}

TestModel Caller() {
  return Says({"<tool_call>", "\n{\"name\": \"get\", \"arguments\": {\"city\": \"", "Os", "lo",
               "\"}}\n</tool_call>"});
}

TEST_F(Agent, AModelWhoseTemplateHasNoToolsUsesTheGenericFormat) {
  Serve(Caller());
  const Json message = Message(WithTools());
  EXPECT_EQ(message["tool_calls"][0]["function"].dump(),
            R"({"name":"get","arguments":"{\"city\":\"Oslo\"}"})");
  EXPECT_EQ(Must(client().ListModels({})).models(0).reply_format().source(), "generic");

  v1::RenderRequest render;
  *render.mutable_chat() = Whole(Ask("hi"));
  render.mutable_chat()->add_tools()->set_name("get");
  v1::Message& turn = *render.mutable_chat()->add_messages();
  turn.set_role("assistant");
  turn.add_tool_calls()->set_name("get");
  turn.mutable_tool_calls(0)->set_arguments(R"({"city": "Os)");
  render.mutable_chat()->add_messages()->set_role("tool");
  const v1::RenderResponse prompt = Must(client().Render(render));
  EXPECT_EQ(prompt.reply_format().source(), "generic");
  EXPECT_THAT(
      prompt.prompt(),
      testing::AllOf(HasSubstr(R"({"type": "function", "function": {"name": "get")"),
                     HasSubstr("\"arguments\": {\"city\": \"Os\"}}\n</tool_call><|im_end|>\n"
                               "<|im_start|>user\n<tool_response>")));
}

TEST_F(Agent, UnderAutoACallIsHeldToTheAllowedNamesAndTheSchema) {
  Serve(Says({"Well.", "<tool_call>", R"({"name": "other", "arguments": {"town": 5}})"}));
  Json request = WithTools(R"({"const": "Oslo"})", {{"parallel_tool_calls", false}});
  request["tool_choice"] = Json::parse(R"({"type": "allowed_tools", "allowed_tools":
      {"mode": "auto", "tools": [{"type": "function", "function": {"name": "put"}}]}})");
  const Json message = Message(request);
  EXPECT_EQ(message["content"], "Well.");
  EXPECT_EQ(message["tool_calls"][0]["function"].dump(),
            R"({"name":"put","arguments":"{\"city\":\"Oslo\"}"})");
  request["tool_choice"]["allowed_tools"]["tools"][0]["function"]["name"] = "other";
  EXPECT_EQ(Chat(request).json()["error"]["param"], "tool_choice");
}

TEST_F(Agent, WhatNoGrammarCanHoldFailsTheReply) {
  Serve(Caller());
  const HttpReply reply = Chat(WithTools(R"({"not": {"const": "Oslo"}})"));
  EXPECT_EQ(reply.status, 500);
  EXPECT_EQ(reply.json()["error"]["code"], "invalid_reply");
  EXPECT_THAT(reply.body, HasSubstr(R"(/city breaks \"not\")"));
}

TEST_F(Agent, AModelCannotStopInItsReasoningWhileItOwesJson) {
  TestModel model = Says({"<think>", "hm"});
  model.chat_template += "{# </think> #}";
  Serve(model);
  EXPECT_EQ(Chat(Json::object()).json()["choices"][0]["drover"]["reasoning_cut"], true);
  for (const Json& format :
       {Json{{"json_schema", {{"const", 1}}}}, Json{{"grammar", "root ::= \"1\""}}}) {
    Json request = format;
    request["reasoning_budget"] = 30;
    EXPECT_EQ(Message(request)["content"], "1");
  }
}

TEST_F(Agent, ArgumentsStreamOverHttpAndOverGrpcOnRequest) {
  Serve(Caller());
  std::vector<Json> pieces;
  for (const Json& event : Chat(WithTools(R"({"type": "string"})", {{"stream", true}})).events()) {
    for (const Json& call : event["choices"][0]["delta"].value("tool_calls", Json::array()))
      pieces.push_back(call);
  }
  ASSERT_GT(pieces.size(), 1);
  EXPECT_EQ(pieces.front()["function"]["name"], "get");
  EXPECT_EQ(pieces.back().dump(), R"({"index":0,"function":{"arguments":"\"}"}})");

  v1::StreamChatRequest request = Ask("hi");
  request.add_tools()->set_name("get");
  EXPECT_EQ(Stream(client(), request).calls.size(), 1);
  request.set_stream_arguments(true);
  EXPECT_GT(Stream(client(), request).calls.size(), 1);
  request.mutable_sampling()->set_max_tokens(3);
  EXPECT_THAT(Stream(client(), request).calls, testing::Not(testing::IsEmpty()));
  request.set_stream_arguments(false);
  const Streamed cut = Stream(client(), request);
  EXPECT_TRUE(cut.calls.empty() && cut.text.empty());
}

TEST_F(Agent, ASilentRunningStreamIsKeptAliveAndAQueuedOneStillFailsWithAStatus) {
  ServeFaulty("[limits]\nstream_keepalive = '20ms'\nqueue_timeout = '500ms'\n", "slots = 1");
  dir.Write("hold", "");
  v1::StreamChatRequest request = Ask("hi", 8);
  request.set_keep_alive(true);
  int parts = 0;
  Must(client().StreamChat(request, [&](const v1::StreamChatResponse& part) {
    if (!part.content().empty() || !std::filesystem::exists(dir / "held") || ++parts != 3)
      return true;
    Release();
    return true;
  }));
  EXPECT_GE(parts, 3);

  dir.Write("hold", "");
  HttpClient running = Http();
  running.Send(HttpClient::Request("POST", std::string(kChatPath),
                                   ChatBody("hi", {{"stream", true}}).dump()));
  std::future<HttpReply> reply = std::async(std::launch::async, [&] { return running.Read(); });
  WaitUntil("the reply runs", [&] { return daemon().Worker().running_requests() == 1; });
  EXPECT_EQ(Chat({{"stream", true}}).status, 503);
  Release();
  EXPECT_THAT(reply.get().body, HasSubstr("\n\n: keep-alive\n\n"));
}

TEST_F(Agent, TheLastMessageCanBeContinued) {
  TestModel model;
  model.script = {{"<0x21>", " upon"}, {" upon", " a time"}, {"", "<|im_end|>"}};
  Serve(model);
  Json request = {{"messages", Json::parse(R"([{"role": "user", "content": "hi"},
                                               {"role": "assistant", "content": "Once!"}])")}};
  EXPECT_EQ(Message(request)["content"], "");
  request["continue_final_message"] = true;
  EXPECT_EQ(Message(request)["content"], " upon a time");
  request["messages"].erase(1);
  EXPECT_EQ(Chat(request).json()["error"]["param"], "continue_final_message");
}

TEST_F(Agent, ALoneSurrogateIsServedAndAnOverflowSaysSo) {
  Serve(Says({"ok"}));
  HttpClient http = Http();
  http.Send(HttpClient::Request("POST", std::string(kChatPath),
                                R"({"messages": [{"role": "user", "content": "a\ud83d"}]})"));
  EXPECT_EQ(http.Read().status, 200);
  for (const size_t size : {4100, 400'000}) {
    EXPECT_THAT(Chat(ChatBody(std::string(size, 'x'))).body,
                HasSubstr("exceeds the context window"));
  }
}

TEST_F(Agent, HarmonysControlTokensNeverLeak) {
  TestModel model;
  model.script = {{"", "<|channel|>"},       {"<|channel|>", "final "}, {"final ", "<|constrain|>"},
                  {"<|constrain|>", "json"}, {"json", "<|message|>"},   {"<|message|>", "ok"},
                  {"ok", "<|end|>"},         {"<|end|>", "<|im_end|>"}};
  model.controls = {"<|channel|>", "<|message|>", "<|constrain|>", "<|start|>", "<|end|>"};
  model.chat_template =
      "{% for m in messages %}<|start|>{{ m.role }}{% if m.thinking %}<|channel|>analysis"
      "<|message|>{{ m.thinking }}<|end|><|start|>assistant{% endif %}"
      "{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>{{ m.content }}<|end|>"
      "{% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}";
  Serve(model);
  EXPECT_EQ(Message(Json::object()).dump(),
            R"({"role":"assistant","content":"ok","refusal":null})");
}

TEST_F(Agent, AHybridModelKeepsItsCacheThoughTheTemplateRewritesItsTurn) {
  TestModel model{.architecture = "lfm2"};
  model.chat_template += "<think>";
  Serve(model);
  Json request = ChatBody(std::string(500, 'x'), {{"max_tokens", 5}});
  const int first = Chat(request).json()["usage"]["prompt_tokens"];
  request["messages"].push_back({{"role", "assistant"}, {"content", "a"}});
  request["messages"].push_back({{"role", "user"}, {"content", "b"}});
  // All but "<|im_start|>", "assistant\n" in bytes, and "<think>".
  EXPECT_EQ(Chat(request).json()["usage"]["prompt_tokens_details"]["cached_tokens"], first - 12);
}

TEST_F(Agent, AnOperatorCanCorrectTheFormat) {
  const TestModel model = Says({"<go>", "get(city='Oslo')", "</go>"});
  Serve(model, "",
        "[model.reply_format]\ncalls_open = '<go>'\ncall = '{name}({arguments}'\n"
        "call_separator = ''\ncalls_close = ')</go>'\nargument = '{key}={value}'\n"
        "argument_separator = ', '\n");
  EXPECT_EQ(Message(WithTools())["tool_calls"][0]["function"]["arguments"], R"({"city":"Oslo"})");
  EXPECT_EQ(Http().Get("/v1/models/m").json()["tool_format"], "config");
}

}  // namespace
}  // namespace drover::test
