// Every API must give the same results for the same request, also if its worker dies.
#include <google/protobuf/json/json.h>
#include "absl/strings/ascii.h"
#include "tests/e2e/dialects/outcome.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

template <typename Response>
void AddPart(const Response& part, Outcome& out) {
  if constexpr (requires { part.content(); }) {
    out.reasoning += part.reasoning();
    out.text += part.content();
    for (const v1::ToolCall& call : part.tool_calls()) out.calls += call.name() + call.arguments();
  } else {
    out.text += part.text();
  }
  out.prompt_ids.insert(out.prompt_ids.end(), part.prompt_ids().begin(), part.prompt_ids().end());
  out.ids.insert(out.ids.end(), part.completion_ids().begin(), part.completion_ids().end());
  for (const v1::TokenLogprob& token : part.logprobs()) out.logprobs.push_back(token.logprob());
  if (!part.has_finish()) return;
  out.finish = absl::AsciiStrToLower(v1::FinishReason_Name(part.finish().reason()).substr(14));
  out.stop = part.finish().matched_stop();
  const v1::Usage& usage = part.finish().usage();
  out.usage = {usage.prompt_tokens(), usage.completion_tokens()};
  out.reasoning_tokens = usage.reasoning_tokens();
  out.resumes = part.finish().resumes();
}

class ApiParity : public Served {
 protected:
  template <typename Request>
  static Request Parsed(const Json& json) {
    Request request;
    Must(google::protobuf::json::JsonStringToMessage(json.dump(), &request));
    return request;
  }

  Outcome OverGrpc(const Json& request, bool stream) {
    Outcome out;
    const auto add = [&](const auto& part) {
      AddPart(part, out);
      return true;
    };
    const auto whole = [&](const auto& response) {
      if (response.ok()) add(*response);
      return response.status();
    };
    const absl::Status status =
        request.contains("messages")
            ? (stream ? client().StreamChat(Parsed<v1::StreamChatRequest>(request), add)
                      : whole(client().Chat(Parsed<v1::ChatRequest>(request))))
            : (stream ? client().StreamComplete(Parsed<v1::StreamCompleteRequest>(request), add)
                      : whole(client().Complete(Parsed<v1::CompleteRequest>(request))));
    if (!status.ok()) out.finish = absl::AsciiStrToLower(ReasonName(status));
    return out;
  }

  // With `dies`, the worker crashes once, after the fifth token of a reply to "CRASH".
  void SetFault(bool dies) {
    dir.Write("CRASH", "");
    if (dies) std::filesystem::remove(dir / "CRASH");
  }

  void ExpectAllLike(const Outcome& first, const Json& grpc, const Json& http, bool stream,
                     bool dies) {
    SCOPED_TRACE(absl::StrCat("stream: ", stream, ", dies: ", dies));
    const int resumes = dies && !first.usage.empty() && first.usage[1] > 5 ? 1 : 0;
    SetFault(dies);
    const Outcome own = OverGrpc(grpc, stream);
    EXPECT_EQ(own.ToJson(), first.ToJson());
    EXPECT_EQ(own.resumes, resumes);
    for (const DialectClient& api : DialectClients()) {
      SetFault(dies);
      const std::optional<Outcome> out = api.ask(Http(), http, stream);
      if (!out) continue;
      EXPECT_EQ(out->ToJson(api.reports), first.ToJson(api.reports)) << api.name;
      EXPECT_EQ(out->resumes, resumes) << api.name;
      resumed_[api.name] += out->resumes;
    }
  }

  std::map<std::string, int> resumed_;
};

TEST_F(ApiParity, EveryCaseComesOutTheSameInEveryApiWholeAndStreamedAndThroughACrash) {
  TestModel caller = Says({"<think>", "Hm.", "</think>", "Well", " <0xE2>", "HA", "LT",
                           R"(<tool_call>{"name": "get", "arguments": {"a": 1}}</tool_call>)"});
  caller.chat_template = ToolTemplate(kHermesCall) + "{{ '<think></think>' if never }}";
  Launch(FaultyProgram() +
         "[supervision]\nquarantine_crashes = 0\nbackoff_initial = '10ms'\nbackoff_max = '10ms'\n" +
         DeviceConfig() + ModelConfig(caller.Write(dir / "caller.gguf")) +
         ModelConfig(Babbler().Write(dir / "babbler.gguf"), "context = 64") +
         ModelConfig(Says({"<0xE2>", "<0x82>", "<0xAC>", "<0xF0>"}).Write(dir / "bytes.gguf")));
  // Each case has the model, the gRPC request, the equivalent HTTP request, and a subset of the
  // expected outcome.
  const Json cases = Json::parse(R"json([
    ["caller", {"sampling": {"stop": ["HALT"]}}, {"stop": "HALT"}, {"reasoning": "Hm.", "finish": "stop", "stop": "HALT"}],
    ["caller", {"sampling": {"max_tokens": 2}}, {"max_completion_tokens": 2}, {"text": "", "finish": "length"}],
    ["caller", {"reasoning_effort": "none"}, {"reasoning_effort": "none"}, {"reasoning": "", "finish": "stop"}],
    ["caller", {"template_arguments": "{\"enable_thinking\": false}"}, {"chat_template_kwargs": {"enable_thinking": false}}, {"reasoning": ""}],
    ["caller", {"tools": [{"name": "get"}]}, {"tools": [{"type": "function", "function": {"name": "get"}}]},
     {"calls": "get{\"a\":1}", "finish": "tool_calls"}],
    ["caller", {"tools": [{"name": "get"}], "tool_choice": {"mode": 2}},
     {"tools": [{"function": {"name": "get"}}], "tool_choice": "none"}, {"calls": "", "finish": "stop"}],
    ["caller", {"response_format": {"json_schema": "{\"const\": 7}"}},
     {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 7}}}}, {"text": "7"}],
    ["bytes", {}, {}, {"text": "€\ufffd", "finish": "stop"}],
    ["bytes", {"prompt": "a", "return_token_ids": true}, {"prompt": "a", "return_token_ids": true},
     {"prompt_ids": [103], "ids": [232, 136, 178, 246, 4]}],
    ["bytes", {"prompt_ids": [232], "return_token_ids": true, "sampling": {"logprobs": true}},
     {"prompt": [232], "return_token_ids": true, "logprobs": 0}, {"prompt_ids": [232], "ids": [136, 178, 246, 4]}],
    ["babbler", {"sampling": {"temperature": 1.5, "top_k": 9, "frequency_penalty": 1, "top_logprobs": 2}, "return_token_ids": true},
     {"temperature": 1.5, "top_k": 9, "frequency_penalty": 1, "logprobs": true, "top_logprobs": 2, "return_token_ids": true},
     {"finish": "length"}],
    ["babbler", {"prompt": "CRASH"}, {"prompt": "CRASH"}, {"finish": "length"}],
    ["babbler", {"sampling": {"logit_bias": {"4": 100}}}, {"logit_bias": {"4": 100}}, {"text": "", "finish": "stop"}],
    ["babbler", {"sampling": {"top_p": 2}}, {"top_p": 2}, {"finish": "invalid_argument"}],
    ["babbler", {"prompt_ids": [9999]}, {"prompt": [9999]}, {"finish": "invalid_argument"}],
    ["babbler", {"response_format": {"grammar": "root ::= x"}}, {"grammar": "root ::= x"}, {"finish": "invalid_argument"}],
    ["nobody", {}, {}, {"finish": "model_not_found"}]
  ])json");
  for (const Json& row : cases) {
    SCOPED_TRACE(row.dump());
    Json grpc = {{"model", row[0]}, {"sampling", {{"seed", 1}, {"max_tokens", 20}}}};
    Json http = ChatBody("CRASH", {{"model", row[0]}});
    if (row[2].contains("prompt")) {
      http.erase("messages");
    } else {
      grpc["messages"] = http["messages"];
    }
    grpc.merge_patch(row[1]);
    http.update(row[2]);
    SetFault(false);
    const Outcome first = OverGrpc(grpc, false);
    for (const auto& [key, value] : row[3].items()) EXPECT_EQ(first.ToJson()[key], value);
    for (const bool stream : {false, true}) {
      for (const bool dies : {false, true}) ExpectAllLike(first, grpc, http, stream, dies);
    }
  }
  for (const DialectClient& api : DialectClients()) EXPECT_GE(resumed_[api.name], 10) << api.name;
}

TEST_F(ApiParity, ADecisionOnlyModelPointsToItsRouteInEveryDialect) {
  Serve(Babbler(), "", "decide_only = true");
  for (const bool stream : {false, true}) {
    const Json body = ChatBody("hi", {{"input", "hi"}, {"stream", stream}});
    for (const char* path :
         {"/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat", "/api/generate"}) {
      Json asked = body;
      if (path == std::string_view("/api/generate")) asked["prompt"] = "hi";
      const HttpReply reply = Http().Post(path, asked);
      EXPECT_EQ(reply.status, 400) << path;
      EXPECT_THAT(reply.body, HasSubstr("it only decides, at POST /v1/systemone")) << path;
    }
  }
}

TEST_F(ApiParity, AHistoryWithToolsGivesTheSamePromptInEveryDialect) {
  TestModel model = Says({"ok"});
  model.chat_template = ToolTemplate(kHermesCall) +
                        "{% for m in messages %}{{ m.reasoning_content }}{{ m.name }}{% endfor %}";
  Serve(model, FaultyProgram());
  const Json requests = Json::parse(R"json({
    "/v1/chat/completions": {"tools": [{"function": {"name": "f", "description": "D", "parameters": {"type": "object"}}}], "messages": [
      {"role": "system", "content": "S\nT"}, {"role": "user", "content": "U"},
      {"role": "assistant", "reasoning_content": "R", "content": "A", "tool_calls": [
        {"id": "1", "function": {"name": "f", "arguments": "{\"x\": 1}"}}, {"id": "2", "function": {"name": "g", "arguments": "{}"}}]},
      {"role": "tool", "tool_call_id": "2", "content": "Error: two"}, {"role": "tool", "tool_call_id": "1", "content": "one"},
      {"role": "user", "content": "V"}]},
    "/v1/responses": {"instructions": "S\nT", "tools": [{"type": "function", "name": "f", "description": "D", "parameters": {"type": "object"}}], "input": [
      {"role": "user", "content": [{"type": "input_text", "text": "U"}]},
      {"type": "reasoning", "id": "r", "summary": [], "content": [{"type": "reasoning_text", "text": "R"}]},
      {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A", "annotations": []}]},
      {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{\"x\": 1}"},
      {"type": "function_call", "call_id": "2", "name": "g", "arguments": "{}"},
      {"type": "function_call_output", "call_id": "2", "output": "Error: two"},
      {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "one"}]},
      {"role": "user", "content": "V"}]},
    "/v1/messages": {"max_tokens": 9, "tools": [{"name": "f", "description": "D", "input_schema": {"type": "object"}}],
      "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}, {"type": "text", "text": "S"},
                 {"type": "text", "text": "T", "cache_control": {"type": "ephemeral"}}], "messages": [
      {"role": "user", "content": "U"},
      {"role": "assistant", "content": [{"type": "thinking", "thinking": "R", "signature": "s"}, {"type": "text", "text": "A"}]},
      {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}},
                                        {"type": "tool_use", "id": "2", "name": "g", "input": {}}]},
      {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "2", "content": "two", "is_error": true},
                                   {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "one"}]},
                                   {"type": "text", "text": "V"}]}]},
    "/api/chat": {"tools": [{"type": "function", "function": {"name": "f", "description": "D", "parameters": {"type": "object"}}}], "messages": [
      {"role": "system", "content": "S\nT"}, {"role": "User", "content": "U", "images": []},
      {"role": "assistant", "thinking": "R", "content": "A", "tool_calls": [
        {"function": {"name": "f", "arguments": {"x": 1}}}, {"function": {"index": 1, "name": "g", "arguments": {}}}]},
      {"role": "tool", "tool_name": "g", "content": "Error: two"}, {"role": "tool", "tool_name": "f", "content": "one"},
      {"role": "user", "content": "V"}]}
  })json");
  std::set<std::string> prompts;
  for (const auto& [path, body] : requests.items()) {
    const HttpReply reply = Http().Post(path, body);
    EXPECT_EQ(reply.status, 200) << reply.body;
    EXPECT_THAT(reply.body, testing::Not(HasSubstr("ignored")));
    prompts.insert(TakePrompts());
  }
  EXPECT_THAT(prompts, testing::ElementsAre(testing::EndsWith("assistantRgf\n")));
}

TEST_F(ApiParity, EveryDialectKeepsASilentStreamAliveAndEndsAFailedOneInItsOwnForm) {
  dir.Write("no-resume", "");
  ServeFaulty("[limits]\nstream_keepalive = '10ms'\n");
  for (const auto& [path, alive, end] :
       {std::tuple("/v1/responses", "\n\n: keep-alive\n\n",
                   "event: error\n.*resume_impossible.*\n\nevent: response.failed\n[^\n]*\n\n$"),
        {"/v1/messages", "event: ping\ndata: {\"type\":\"ping\"}\n\n",
         "event: error\n.*overloaded_error[^\n]*\n\n$"},
        {"/api/chat", R"("content":""},"done":false})",
         "\n\\{\"error\":[^\n]*resume_impossible\"\\}\n$"}}) {
    std::filesystem::remove(dir / "CRASH");
    const HttpReply reply =
        Http().Post(path, ChatBody("SLOW CRASH", {{"input", "SLOW CRASH"}, {"stream", true}}));
    EXPECT_THAT(reply.body, HasSubstr(alive));
    EXPECT_THAT(reply.body, testing::ContainsRegex(end));
  }
}

}  // namespace

}  // namespace drover::test
