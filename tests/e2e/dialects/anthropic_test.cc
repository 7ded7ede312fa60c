// What only Anthropic's API has.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class Anthropic : public Served {
 protected:
  Json Create(const Json& more) { return Http().Post("/v1/messages", ChatBody("hi", more)).json(); }
};

TEST_F(Anthropic, EitherHeaderMayHoldTheKey) {
  dir.Write("keys", "inference aaaaaaaaaaaaaaaa\nmonitor bbbbbbbbbbbbbbbb\n");
  Launch("keys_file = 'keys'\n" + DeviceConfig() + ModelConfig(Says({"ok"}).Write(dir / "m.gguf")));
  for (const auto& [headers, status, type] :
       {std::tuple("X-Api-Key: aaaaaaaaaaaaaaaa\r\n", 200, "message"),
        {"X-Api-Key: aaaaaaaaaaaaaaaa\r\nAuthorization: Bearer none\r\n", 200, "message"},
        {"X-Api-Key: none\r\nAuthorization: Bearer aaaaaaaaaaaaaaaa\r\n", 200, "message"},
        {"X-Api-Key: bbbbbbbbbbbbbbbb\r\n", 403, "permission_error"},
        {"X-Api-Key: none\r\n", 401, "authentication_error"},
        {"", 401, "authentication_error"}}) {
    HttpReply reply = Http().Post("/v1/messages", ChatBody("hi"), headers);
    EXPECT_EQ(reply.status, status) << headers;
    EXPECT_EQ((status == 200 ? reply.json() : reply.json()["error"])["type"], type);
    EXPECT_EQ(reply.headers["request-id"], reply.headers["x-request-id"]);
  }
}

TEST_F(Anthropic, ThinkingIsOffUnlessAskedForAndKeepsToItsBudget) {
  TestModel model{.script = {{"", "<think>"},
                             {"<think>", "Hm"},
                             {"Hm", "Hm"},
                             {"<0x3E>", "Yes"},
                             {"Yes", "<|im_end|>"}}};
  model.chat_template += "{{ '<think></think>' if never }}";
  Serve(model);
  EXPECT_EQ(Create(Json::object())["content"], Json::parse(R"([{"type": "text", "text": "Yes"}])"));
  Json content = Create({{"thinking", {{"type", "enabled"}, {"budget_tokens", 3}}}})["content"];
  EXPECT_EQ(content[0]["thinking"], "HmHmHm");
  EXPECT_NE(content[0]["signature"], "");
  EXPECT_EQ(content[1]["text"], "Yes");
}

TEST_F(Anthropic, ALastAssistantMessageIsContinued) {
  Serve({.script = {{"<0x21>", " upon"}, {" upon", " a time"}, {"", "<|im_end|>"}}});
  const Json messages = Json::parse(
      R"([{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Once!"}])");
  EXPECT_EQ(Create({{"messages", messages}})["content"][0]["text"], " upon a time");
  EXPECT_EQ(Http()
                .Post("/api/chat", {{"messages", messages}, {"stream", false}})
                .json()["message"]["content"],
            " upon a time");
}

TEST_F(Anthropic, UsageSeparatesTheCachedTokensAndTheStopReasonNamesTheLimit) {
  Serve(Babbler(), "", "context = 64");
  Json warmed = Create({{"max_tokens", 0}});
  EXPECT_EQ(warmed["content"], Json::array());
  EXPECT_EQ(warmed["stop_reason"], "max_tokens");
  const int prompt =
      Http().Post("/v1/messages/count_tokens?beta=true", ChatBody("hi")).json()["input_tokens"];
  EXPECT_EQ(warmed["usage"]["input_tokens"], prompt);
  Json full = Create({{"max_tokens", 32'000}});
  EXPECT_EQ(full["usage"]["cache_read_input_tokens"], prompt - 1);
  EXPECT_EQ(full["usage"]["input_tokens"], 1);
  EXPECT_EQ(full["stop_reason"], "model_context_window_exceeded");
  EXPECT_THAT(Create({{"system", std::string(99, 'x')}})["error"]["message"],
              testing::StartsWith("prompt is too long"));
}

TEST_F(Anthropic, WhatIsNotServedIsRefusedByName) {
  Serve(Says({"ok"}));
  const Json cases = Json::parse(R"([
    [{"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_20250305"],
    [{"mcp_servers": [{}]}, "mcp_servers"],
    [{"tool_choice": {"type": "required"}}, "tool_choice.type must be one of"],
    [{"messages": []}, "messages may not be empty"],
    [{"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": "AAAA"}}]}]}, "an image"],
    [{"messages": [{"role": "user", "content": [{"type": "document", "source": {"type": "base64"}}]}]}, "document"],
    [{"messages": [{"role": "user", "content": [{"type": "tool_use"}]}]}, "the role user"]
  ])");
  for (const Json& row : cases) {
    Json body = Create(row[0]);
    EXPECT_EQ(body["type"], "error");
    EXPECT_EQ(body["error"]["type"], "invalid_request_error");
    EXPECT_THAT(body["error"]["message"], HasSubstr(row[1]));
  }
  EXPECT_EQ(Http().Get("/v1/messages/batches").json()["error"]["type"], "not_found_error");
  EXPECT_EQ(Http()
                .Post("/v1/messages", ChatBody("hi"), "Origin: http://page.test\r\n")
                .json()["error"]["type"],
            "permission_error");
}

}  // namespace
}  // namespace drover::test
