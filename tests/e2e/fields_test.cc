// The request fields of OpenAI's API, vLLM and llama-server are honoured, refused or reported.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class Fields : public Served {
 protected:
  Fields() { Serve(Says({"One", " two", " three"})); }

  Json Post(const std::string& more) {
    return Http().Post("/v1/chat/completions", ChatBody("hi", Json::parse(more))).json();
  }
  // The reply's text, or else the field that was refused.
  std::string Outcome(const std::string& more) {
    const Json reply = Post(more);
    return reply.contains("error") ? "bad " + reply["error"]["param"].get<std::string>()
                                   : reply["choices"][0]["message"]["content"].get<std::string>();
  }
};

TEST_F(Fields, EveryWayToAskForAFormatIsEnforced) {
  for (const auto& [fields, outcome] :
       {std::pair(R"({"json_schema": {"const": 1}})", "1"),
        {R"({"json_schema": {"const": 1}, "response_format": {"type": "json_object"}})", "1"},
        {R"({"guided_json": "{\"const\": 2}"})", "2"},
        {R"({"guided_choice": ["<é>\""]})", "<é>\""},
        {R"({"guided_regex": "<\"a{2}\\n"})", "<\"aa\n"},
        {R"({"guided_grammar": "root ::= \"g\""})", "g"},
        {R"({"structured_outputs": {"choice": ["no", "One two"]}})", "One two"},
        {R"({"structured_outputs": {"regex": "b"}})", "b"},
        {R"({"structured_outputs": {"json": {"const": 3}}})", "3"},
        {R"({"structured_outputs": {"structural_tag": "{}"}})",
         "bad structured_outputs.structural_tag"},
        {R"({"guided_regex": "a", "guided_choice": ["a"]})", "bad guided_choice"},
        {R"({"guided_choice": []})", "bad guided_choice"},
        {R"({"guided_regex": "", "guided_json": ""})", "One two three"},
        {R"({"guided_regex": "One two three!?", "min_tokens": 9})", "One two three!"},
        {R"({"guided_regex": "One", "ignore_eos": true})", "One"}}) {
    EXPECT_EQ(Outcome(fields), outcome) << fields;
  }
}

TEST_F(Fields, LengthAndEndFieldsAreHonoured) {
  EXPECT_EQ(Outcome(R"({"n_predict": 2})"), "One two");
  const Json ids = Post(R"({"return_token_ids": true})")["choices"][0]["token_ids"];
  EXPECT_EQ(Outcome(absl::StrCat(R"({"stop_token_ids": [)", ids[2].dump(), "]}")), "One two");
  EXPECT_EQ(Outcome(absl::StrCat(R"({"guided_regex": "One two three", "stop_token_ids": [)",
                                 ids[1].dump(), "]}")),
            "One");
  EXPECT_EQ(Outcome(R"({"stop_token_ids": [99999]})"), "bad stop_token_ids");
  EXPECT_EQ(Outcome(R"({"stop": [" t"], "min_tokens": 2})"), "One two");
  EXPECT_GT(Post(R"({"min_tokens": 10})")["usage"]["completion_tokens"], 10);
  EXPECT_EQ(Outcome(R"({"min_tokens": 21})"), "bad min_tokens");
  EXPECT_EQ(Post(R"({"ignore_eos": true})")["usage"]["completion_tokens"], 20);
}

TEST_F(Fields, OneThatWouldChangeTheAnswerIsRefusedUnlessItIsNeutral) {
  for (const auto& [fields, param] :
       {std::pair(R"({"mirostat": 2})", "mirostat"),
        {R"({"typical_p": 0.9})", "typical_p"},
        {R"({"bad_words": ["two"]})", "bad_words"},
        {R"({"continue_final_message": true})", "continue_final_message"},
        {R"({"web_search_options": {}})", "web_search_options"},
        {R"({"best_of": 2})", "best_of"},
        {R"({"samplers": ["temperature", "top_k"]})", "samplers"},
        {R"({"messages": [{"role": "user", "content": "a", "images": ["x"]}]})",
         "messages[0].images"},
        {R"({"messages": [{"role": "assistant", "function_call": {"name": "f"}}]})",
         "messages[0].function_call"}}) {
    EXPECT_EQ(Outcome(fields), absl::StrCat("bad ", param));
  }
  const Json choice = Post(R"({"mirostat": 0, "typical_p": 1.0, "bad_words": [], "lora": null,
      "samplers": ["top_k", "typ_p", "top_p", "min_p", "temperature"], "colour": "red",
      "messages": [{"role": "user", "content": "a", "images": [], "mood": 1}]})")["choices"][0];
  EXPECT_EQ(choice["message"]["content"], "One two three");
  EXPECT_EQ(choice["drover"]["ignored"], Json({"colour", "messages[0].mood"}));
}

}  // namespace
}  // namespace drover::test
