#include <sys/resource.h>
#include <list>
#include "lib/process/proc.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using HttpApi = Served;
constexpr const char* kChatRoute = "/v1/chat/completions";

// "STATUS PARAM: MESSAGE".
std::string RefusalOf(const HttpReply& reply) {
  Json error = reply.json()["error"];
  return absl::StrCat(reply.status, " ",
                      error["param"].is_null() ? "-" : error["param"].get<std::string>(), ": ",
                      error["message"].dump());
}

TEST_F(HttpApi, TakesWhatRealClientsSend) {
  ServeFaulty();
  Json body = Json::parse(
      R"({"messages": [{"role": "user", "name": "x", "tool_calls": null, "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}],
      "max_tokens": 2.0, "seed": -7, "top_k": -1, "stop": [""], "store": false, "metadata": {"a": []}, "tools": [], "response_format": {"type": "text"}})");
  for (const char* key :
       {"model", "n", "stream", "stream_options", "temperature", "top_p", "logprobs",
        "top_logprobs", "tool_choice", "logit_bias", "reasoning_effort", "chat_template_kwargs",
        "max_completion_tokens", "parallel_tool_calls", "previous", "functions"}) {
    body[key] = nullptr;
  }
  HttpReply reply =
      Http().Post("/v1/chat/completions/?api-version=1", body, "X-Request-ID: mine\r\n");
  ASSERT_EQ(reply.status, 200) << reply.body;
  EXPECT_EQ(reply.headers["x-request-id"], "mine");
  EXPECT_EQ(reply.json()["model"], "m");
  EXPECT_THAT(ReadFile(dir / "started"), HasSubstr("user\na\nb<|im_end|>"));
}

TEST_F(HttpApi, ABadFieldIsNamed) {
  Serve(Babbler());
  const Json cases = Json::parse(R"([
    [{"messages": null}, "400 messages: \"messages is required"],
    [{"messages": []}, "400 messages:"],
    [{"messages": ["hi"]}, "400 messages[0]: \"messages[0] must be an object"],
    [{"messages": [{"role": "robot"}]}, "400 messages[0].role:"],
    [{"messages": [{"role": "user", "content": 5}]}, "400 messages[0].content:"],
    [{"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": "AAAA"}]}]}, "400 messages[0].content[0]: \"model \\\"m\\\" cannot read an image: it answers text"],
    [{"temperature": "hot"}, "400 temperature: \"temperature must be a number"],
    [{"max_tokens": 1e99}, "400 max_tokens:"],
    [{"max_completion_tokens": 0}, "400 max_completion_tokens:"],
    [{"n": 129}, "400 n:"],
    [{"n": 128, "top_logprobs": 20, "max_tokens": 999}, "400 logprobs:"],
    [{"grammar": "root ::= (("}, "400 grammar:"],
    [{"chat_template_kwargs": {"messages": 1}}, "400 chat_template_kwargs:"],
    [{"stop": [1]}, "400 stop[0]:"],
    [{"logit_bias": {"cat": 1}}, "400 logit_bias:"],
    [{"logit_bias": {"99999": 1}}, "400 logit_bias:"],
    [{"tool_choice": "required"}, "400 tool_choice:"],
    [{"tools": [{"type": "web_search"}]}, "400 tools[0].type:"],
    [{"response_format": {"type": "yaml"}}, "400 response_format.type:"],
    [{"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "#/no"}}}}, "400 response_format:"],
    [{"model": "gpt-4"}, "404 model: \"there is no model named \\\"gpt-4\\\"; the models are m"]
  ])");
  HttpClient http = Http();
  for (const Json& row : cases) {
    EXPECT_THAT(RefusalOf(http.Post(kChatRoute, ChatBody("hi", row[0]))),
                testing::StartsWith(row[1].get<std::string>()));
  }
  EXPECT_THAT(RefusalOf(http.Post("/v1/completions",
                                  {{"prompt", {"ok", std::string(5000, 'x')}}, {"stream", true}})),
              HasSubstr("400 prompt: \"the prompt exceeds the context window: it has 5000 tokens"));
  EXPECT_THAT(RefusalOf(http.Get("/models")), HasSubstr("must end in /v1"));
  EXPECT_EQ(http.Get(kChatRoute).headers["allow"], "POST");
  http.Send(HttpClient::Request("POST", kChatRoute, "{\"a\": \xFF"));
  EXPECT_THAT(RefusalOf(http.Read()), HasSubstr("400 -: \"the body is not JSON"));
}

TEST_F(HttpApi, SpeaksHttpAsClientsDo) {
  Serve(Says({"yes"}));
  const std::string body = ChatBody("hi", {{"stream", true}}).dump();
  HttpClient http = Http();
  http.Send(
      "POST /v1/chat/completions HTTP/1.1\r\nExpect: 100-Continue\r\nTransfer-Encoding: "
      "chunked\r\n\r\n");
  EXPECT_EQ(http.Read().status, 100);
  for (const char byte : absl::StrCat("1\r\n{\r\n", absl::Hex(body.size() - 1), "\r\n",
                                      body.substr(1), "\r\n0\r\n\r\n"))
    http.Send({&byte, 1});
  EXPECT_EQ(http.Read().events().at(1)["choices"][0]["delta"]["content"], "yes");

  http.Send(HttpClient::Request("POST", kChatRoute, body) + "\r\n" +
            HttpClient::Request("HEAD", "/health") + HttpClient::Request("GET", "/v1/models/%6D"));
  EXPECT_EQ(http.Read().events().size(), 3);
  EXPECT_EQ(http.ReadHead().status, 200);
  EXPECT_EQ(http.Read().json()["id"], "m");

  http.Send(absl::StrCat("POST /v1/chat/completions HTTP/1.0\r\nContent-Length: ", body.size(),
                         "\r\n\r\n", body));
  EXPECT_EQ(http.Read().events().size(), 3);
  HttpClient confused = Http();
  confused.Send("\x16\x03\x01 hello\r\n\r\n");
  EXPECT_EQ(confused.Read().status, 400);
  EXPECT_EQ(Http().Get("/health", "Cookie: " + std::string(40'000, 'x') + "\r\n").status, 431);
}

TEST_F(HttpApi, OnlyNamedPagesMayCallIt) {
  Serve(Babbler(),
        "cors_origins = ['HTTPS://App.example:443/']\nallowed_hosts = ['Proxy.example']\n");
  HttpClient http = Http();
  http.Send(HttpClient::Request(
      "OPTIONS", kChatRoute, "",
      "Origin: https://app.example\r\nAccess-Control-Request-Headers: authorization\r\n"));
  HttpReply allowed = http.Read();
  EXPECT_EQ(allowed.status, 204);
  EXPECT_EQ(allowed.headers["access-control-allow-headers"], "authorization");
  EXPECT_EQ(http.Post(kChatRoute, Json::object(), "Origin: https://app.example\r\n")
                .headers["access-control-allow-origin"],
            "https://app.example");
  for (const char* header : {"Origin: https://app.example.evil", "Origin: null",
                             "Host: rebound.example:8080", "Host: 127.0.0.1.example"}) {
    EXPECT_EQ(Http().Post(kChatRoute, ChatBody("hi"), absl::StrCat(header, "\r\n")).status, 403)
        << header;
  }
  for (const char* host : {"LOCALHOST:1", "[::1]:1", "10.0.0.1", "proxy.example"})
    EXPECT_EQ(http.Get("/health", absl::StrCat("Host: ", host, "\r\n")).status, 200) << host;
}

TEST_F(HttpApi, ADisconnectCancelsWhetherRunningOrQueued) {
  ServeFaulty("[limits]\nqueue_size = 1\n", "slots = 1");
  dir.Write("hold", "");
  for (const bool stream : {false, true}) {
    std::list<HttpClient> clients;
    clients.push_back(Http());
    clients.back().Send(
        HttpClient::Request("POST", kChatRoute, ChatBody("running", {{"stream", stream}}).dump()));
    WaitUntil("it runs", [&] { return daemon().Worker().running_requests() == 1; });
    clients.push_back(Http());
    clients.back().Send(
        HttpClient::Request("POST", kChatRoute, ChatBody("queued", {{"stream", stream}}).dump()));
    WaitUntil("it waits", [&] { return daemon().Worker().queued_requests() == 1; });
    HttpReply full = Http().Post(kChatRoute, ChatBody("more", {{"stream", stream}}));
    EXPECT_EQ(full.status, 429);
    EXPECT_EQ(full.headers["retry-after"], "1");
    clients.pop_back();
    WaitUntil("the queue is empty", [&] { return daemon().Worker().queued_requests() == 0; });
    clients.pop_back();
    WaitUntil("the slot is free", [&] { return daemon().Worker().running_requests() == 0; });
  }
  EXPECT_THAT(ReadFile(dir / "started"), testing::Not(HasSubstr("queued")));
}

TEST_F(HttpApi, AStreamSurvivesACrashAndAFailureAfterItsStartIsItsLastEvent) {
  ServeFaulty();
  const std::vector<Json> events =
      Http().Post(kChatRoute, ChatBody("CRASH", {{"stream", true}})).events();
  std::string text;
  for (const Json& event : events) text += event["choices"][0]["delta"].value("content", "");
  EXPECT_EQ(text, Expected(Ask("")));
  EXPECT_EQ(events.back()["choices"][0]["drover"]["resumes"], 1);
  EXPECT_EQ(Http()
                .Post(kChatRoute, ChatBody("POISON", {{"stream", true}}))
                .events()
                .back()["error"]["code"],
            "poison_request");
}

TEST_F(HttpApi, HealthFollowsTheModelsAndNoEngineSpeaksToAClient) {
  Launch(DeviceConfig() + ModelConfig(Babbler().Write(dir / "m.gguf")) +
         ModelConfig(TestModel{.architecture = "abacus"}.Write(dir / "bad.gguf")));
  HttpReply refused = Http().Post(kChatRoute, ChatBody("hi", {{"model", "bad"}}));
  EXPECT_EQ(refused.status, 503);
  EXPECT_TRUE(refused.headers.contains("retry-after"));
  EXPECT_THAT(refused.body,
              testing::Not(testing::AnyOf(HasSubstr("abacus"), HasSubstr(dir.path()))));
  EXPECT_EQ(Http().Get("/health").status, 503);
  EXPECT_EQ(Http().Get("/livez").status, 200);
  Json worker = Http().Get("/admin/workers").json()["workers"][0];
  EXPECT_EQ(worker["pid"], daemon().Worker().pid());
  EXPECT_THAT(worker["models"][1]["error"].dump(), HasSubstr("abacus"));
}

TEST_F(HttpApi, EveryChunkEscapesItsText) {
  Serve(Says({"one", "\"?\"", "\\\n", "é\t"}), "", R"(name = '"?"')");
  const HttpReply reply = Http().Post("/v1/chat/completions", ChatBody("hi", {{"stream", true}}));
  for (const char* piece : {R"("\"?\"")", R"("\\\n")", R"("é\t")"})
    EXPECT_THAT(reply.body, HasSubstr(absl::StrCat(
                                R"("model":"\"?\"","choices":[{"index":0,"delta":{"content":)",
                                piece, R"(},"logprobs":null,"finish_reason":null}]})")));
}

TEST_F(HttpApi, AShutdownLetsAStreamFinish) {
  ServeFaulty();
  dir.Write("hold", "");
  HttpClient http = Http();
  http.Send(HttpClient::Request("POST", kChatRoute, ChatBody("hi", {{"stream", true}}).dump()));
  WaitUntil("it runs", [&] { return daemon().Worker().running_requests() == 1; });
  kill(daemon().program().pid(), SIGTERM);
  // Health turns bad a moment before requests are refused.
  WaitUntil("it drains", [&] { return Http().Post("/tokenize", {{"prompt", "a"}}).status == 503; });
  EXPECT_EQ(Http().Get("/health").status, 503);
  EXPECT_EQ(Http().Post(kChatRoute, ChatBody("late")).status, 503);
  Release();
  EXPECT_EQ(http.Read().events().back()["choices"][0]["finish_reason"], "length");
  EXPECT_TRUE(daemon().program().Wait().ok());
}

TEST_F(HttpApi, TokenizesAsLlamaServerAndVllmDo) {
  TestModel model = Babbler();
  model.add_bos = true;
  Serve(model);
  HttpClient http = Http();
  EXPECT_EQ(http.Post("/tokenize", {{"content", "a<|im_end|>"}}).json()["tokens"],
            Json({103, kTurnEnd}));
  EXPECT_EQ(
      http.Post("/tokenize", {{"prompt", "a"}, {"with_pieces", true}}).json()["tokens"].dump(),
      R"([{"id":1,"piece":"<s>"},{"id":103,"piece":"a"}])");
  EXPECT_EQ(http.Post("/tokenize", ChatBody("hi")).json()["count"],
            http.Post(kChatRoute, ChatBody("hi")).json()["usage"]["prompt_tokens"]);
  EXPECT_EQ(http.Post("/detokenize", {{"tokens", {103, kTurnEnd}}}).json()["content"],
            "a<|im_end|>");
  EXPECT_THAT(RefusalOf(http.Post("/detokenize", {{"tokens", {-1}}})), HasSubstr("400 tokens:"));
}

TEST_F(HttpApi, FloodsAreRefusedUnderAMemoryCapWhileAStreamGoesOn) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  ServeFaulty("[limits]\nhttp_connections = 500\nheader_timeout = '2s'\n");
  const std::string expected = Expected(Ask("", 200));
#ifndef DROVER_SANITIZED
  const std::string status =
      ReadSmallFile(absl::StrCat("/proc/", daemon().program().pid(), "/status"));
  const rlim_t cap = (std::stoul(status.substr(status.find("VmData:") + 7)) << 10) + (400 << 20);
  const rlimit memory{cap, cap};
  ASSERT_EQ(prlimit(daemon().program().pid(), RLIMIT_DATA, &memory, nullptr), 0);
#endif
  dir.Write("hold", "");
  HttpClient stream = Http();
  stream.Send(HttpClient::Request("POST", kChatRoute,
                                  ChatBody("hi", {{"stream", true}, {"max_tokens", 200}}).dump()));
  WaitUntil("it runs", [&] { return daemon().Worker().running_requests() == 1; });

  const std::string megabyte(1 << 20, ' ');
  for (const bool chunked : {false, true}) {
    HttpClient huge = Http();
    huge.Send(absl::StrCat("POST /v1/embeddings HTTP/1.1\r\n",
                           chunked ? "Transfer-Encoding: chunked\r\n\r\n40000000\r\n"
                                   : "Content-Length: 1073741824\r\n\r\n"));
    for (int sent = 0; sent < 1024 && huge.Send(megabyte);) ++sent;
    EXPECT_EQ(huge.Read().status, 413);
  }
  HttpClient deep = Http();
  deep.Send(HttpClient::Request("POST", kChatRoute, "{\"messages\": " + std::string(100'000, '[')));
  EXPECT_THAT(RefusalOf(deep.Read()), HasSubstr("400 -: \"the body nests more than 64 deep"));

  // Connections that send nothing, that stall in the headers, and that stall in a large body.
  std::list<HttpClient> flood;
  for (int i = 0; i < 1000; ++i) {
    flood.push_back(Http());
    if (i % 2 == 1)
      flood.back().Send("POST /v1/embeddings HTTP/1.1\r\nContent-Length: 8000000\r\n");
    if (i % 10 == 1) flood.back().Send("\r\n");
    for (int part = 0; i % 10 == 1 && part < 7; ++part) flood.back().Send(megabyte);
  }
  EXPECT_EQ(Http().Get("/health").status, 200);
  Release();
  std::string text;
  for (const Json& event : stream.Read().events())
    text += event["choices"][0]["delta"].value("content", "");
  EXPECT_EQ(text, expected);
  for (HttpClient& stalled : flood) EXPECT_THAT(stalled.Read().status, testing::AnyOf(0, 408, 503));
}

TEST_F(HttpApi, WhenEveryConnectionIsBusyANewOneIsToldToRetry) {
  ServeFaulty("[limits]\nhttp_connections = 1\n");
  dir.Write("hold", "");
  HttpClient busy = Http();
  busy.Send(HttpClient::Request("POST", kChatRoute, ChatBody("hi").dump()));
  WaitUntil("it runs", [&] { return daemon().Worker().running_requests() == 1; });
  EXPECT_THAT(RefusalOf(Http().Get("/health")), HasSubstr("503 -: \"all 1 connections are busy"));
  Release();
  EXPECT_EQ(busy.Read().status, 200);
}

}  // namespace

}  // namespace drover::test
