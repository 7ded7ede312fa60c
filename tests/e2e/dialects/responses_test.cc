// What only the Responses API has.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class Responses : public Served {
 protected:
  static std::string Key(char letter) {
    return "Authorization: Bearer " + std::string(16, letter) + "\r\n";
  }
  Json Create(const Json& body, char key = 'a') {
    return Http().Post("/v1/responses", body, Key(key)).json();
  }
  HttpReply Send(const std::string& method, const Json& id, const std::string& rest = "",
                 char key = 'a') {
    HttpClient http = Http();
    http.Send(
        HttpClient::Request(method, "/v1/responses/" + id.get<std::string>() + rest, "", Key(key)));
    return http.Read();
  }
  void ServeCaller(const std::vector<std::string>& pieces) {
    TestModel model = Says(pieces);
    model.chat_template = ToolTemplate(kHermesCall) + "{{ '<think></think>' if never }}";
    Serve(model, FaultyProgram());
  }
};

TEST_F(Responses, AStoredResponseIsContinuedListedAndDeletedOnlyWithItsOwnKey) {
  dir.Write("keys", "inference aaaaaaaaaaaaaaaa\ninference bbbbbbbbbbbbbbbb\n");
  Launch("keys_file = 'keys'\n" + FaultyProgram() + DeviceConfig() +
         ModelConfig(Says({"ok"}).Write(dir / "m.gguf")));
  Json first = Create({{"input", "one"}, {"instructions", "Old rules"}});
  EXPECT_EQ(Send("GET", first["id"]).json(), first);
  const Json next = {{"input", "two"}, {"previous_response_id", first["id"]}};
  const Json referring = {{"input",
                           {{{"type", "item_reference"}, {"id", first["output"][0]["id"]}},
                            {{"role", "user"}, {"content", "x"}}}}};

  EXPECT_EQ(Create(next, 'b')["error"]["code"], "previous_response_not_found");
  EXPECT_EQ(Create(referring, 'b')["error"]["param"], "input[0].id");
  for (const auto& [method, rest] : {std::pair("GET", ""), {"GET", "/input_items"}, {"DELETE", ""}})
    EXPECT_EQ(Send(method, first["id"], rest, 'b').status, 404);

  TakePrompts();
  Json second = Create(next);
  EXPECT_EQ(TakePrompts(),
            "<|im_start|>user\none<|im_end|>\n<|im_start|>assistant\nok<|im_end|>\n<|im_start|>"
            "user\ntwo<|im_end|>\n<|im_start|>assistant\n\n");
  Create(referring);
  EXPECT_THAT(TakePrompts(), HasSubstr("assistant\nok<|im_end|>"));

  EXPECT_EQ(Send("DELETE", first["id"]).json()["deleted"], true);
  EXPECT_EQ(Send("GET", first["id"]).status, 404);
  Json page = Send("GET", second["id"], "/input_items?limit=2").json();
  EXPECT_EQ(page["data"][0]["content"][0]["text"], "two");
  EXPECT_EQ(page["data"][1], first["output"][0]);
  EXPECT_EQ(page["has_more"], true);
  page =
      Send("GET", second["id"], "/input_items?after=" + page["last_id"].get<std::string>()).json();
  EXPECT_EQ(page["data"][0]["content"][0]["text"], "one");
  EXPECT_EQ(page["has_more"], false);
  EXPECT_EQ(Send("GET", second["id"], "/input_items?limit=0").status, 400);
}

TEST_F(Responses, AResponseThatIsNotStoredSaysSo) {
  Serve(Says({"ok"}), "[limits]\nresponse_store = '4kB'\nrequest_size = '4kB'\n");
  for (Json response :
       {Create({{"input", "hi"}, {"store", false}}), Create({{"input", std::string(3000, 'x')}})}) {
    EXPECT_EQ(response["store"], false);
    EXPECT_EQ(Send("GET", response["id"]).status, 404);
  }
  Json kept = Create({{"input", std::string(500, 'x')}});
  const Json reference = {{"id", Send("GET", kept["id"], "/input_items").json()["first_id"]}};
  EXPECT_THAT(Create({{"input", std::vector(50, reference)}})["error"]["message"],
              HasSubstr("twice `request_size`"));
}

TEST_F(Responses, ACustomToolGetsPlainTextAndKeepsItsNamespace) {
  ServeCaller({R"(<tool_call>{"name": "sh.run", "arguments": {"input": "ls )", R"(\"a\)",
               R"(""}}</tool_call>)"});
  Json body = Json::parse(
      R"({"input": "hi", "stream": true, "tools": [{"type": "namespace", "name": "sh", "tools": [
      {"type": "custom", "name": "run", "format": {"type": "grammar", "syntax": "lark", "definition": "start: LS"}}]}]})");
  std::string streamed;
  Json response;
  for (Json& event : Http().Post("/v1/responses", body).named_events()) {
    if (event["type"] == "response.custom_tool_call_input.delta") streamed += event["delta"];
    response = event["response"];
  }
  Json call = response["output"][0];
  EXPECT_EQ(streamed, "ls \"a\"");
  EXPECT_EQ(Json({call["type"], call["namespace"], call["name"], call["input"]}),
            Json({"custom_tool_call", "sh", "run", streamed}));
  EXPECT_EQ(response["drover"]["ignored"], Json({"tools[0].tools[0].format"}));
  EXPECT_THAT(TakePrompts(), HasSubstr("start: LS"));

  body.update({{"stream", false}, {"seed", 1}});
  body["input"] = {
      call,
      {{"type", "custom_tool_call_output"}, {"call_id", call["call_id"]}, {"output", "a.txt"}}};
  body["tools"][0]["tools"][0]["format"].update(
      {{"syntax", "regex"}, {"definition", "^(?P<c>pwd)$|\\Adate\\z"}});
  body.update({{"tool_choice", {{"type", "custom"}, {"name", "run"}}},
               {"reasoning", {{"effort", "none"}}}});
  EXPECT_THAT(Create(body)["output"][0]["input"], testing::AnyOf("pwd", "date"));
  EXPECT_THAT(TakePrompts(),
              HasSubstr(R"({"name": "sh.run", "arguments": {"input": "ls \"a\""}})"));
}

TEST_F(Responses, ALimitMarksTheItemThatItCutAndLogprobsAreOnlyTheAnswers) {
  ServeCaller({"<think>", "Hm.", "</think>", "\n\n", "Sure",
               R"(<tool_call>{"name": "f", "arguments": {"a": )", "1}}</tool_call>"});
  Json body = Json::parse(
      R"({"input": "hi", "max_output_tokens": 6, "top_logprobs": 1, "tools": [{"type": "function", "name": "f"}]})");
  Json response = Create(body);
  EXPECT_EQ(response["incomplete_details"]["reason"], "max_output_tokens");
  Json& output = response["output"];
  EXPECT_EQ(Json({output[0]["status"], output[1]["status"], output[2]["status"]}),
            Json({"completed", "completed", "incomplete"}));
  ASSERT_EQ(output[1]["content"][0]["logprobs"].size(), 1);
  EXPECT_EQ(output[1]["content"][0]["logprobs"][0]["token"], "Sure");
  EXPECT_EQ(Http().Post("/v1/responses/input_tokens", body).json()["input_tokens"],
            response["usage"]["input_tokens"]);
}

TEST_F(Responses, WhatIsNotServedIsRefusedByName) {
  Serve(Says({"ok"}));
  const Json cases = Json::parse(R"([
    [{"tools": [{"type": "web_search"}]}, "tools[0].type", "web_search"],
    [{"tool_choice": {"type": "file_search"}}, "tool_choice.type", "file_search"],
    [{"tool_choice": {"type": "allowed_tools", "tools": [{"type": "mcp"}]}}, "tool_choice.tools[0].type", "mcp"],
    [{"metadata": "x"}, "metadata", "an object"],
    [{"input": [{"type": "web_search_call"}]}, "input[0].type", "web_search_call"],
    [{"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "AAAA"}]}]}, "input[0].content[0]", "an image"],
    [{"input": [{"role": "tool", "content": "x"}]}, "input[0].role", "one of"],
    [{"input": []}, "input", "empty"],
    [{"input": [7]}, "input[0]", "an object"],
    [{"background": true, "store": false}, "store", "cannot be false"],
    [{"conversation": "c"}, "conversation", "previous_response_id"],
    [{"max_output_tokens": 0}, "max_output_tokens", "1 or more"],
    [{"text": {"format": {"type": "json_schema", "schema": {"type": "x"}}}}, "text.format", "type"]
  ])");
  for (const Json& row : cases) {
    Json body = {{"input", "hi"}};
    body.update(row[0]);
    Json error = Create(body)["error"];
    EXPECT_EQ(error["param"], row[1]);
    EXPECT_THAT(error["message"], HasSubstr(row[2]));
  }
  EXPECT_EQ(Create({{"input", "hi"}, {"truncation", "auto"}})["drover"]["ignored"],
            Json({"truncation"}));
}

}  // namespace
}  // namespace drover::test
