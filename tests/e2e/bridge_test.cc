#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

// As Qwen3 does: only the last turn keeps its reasoning.
constexpr std::string_view kStripping =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if loop.last and m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif "
    "%}{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}";
// As in GLM's template, turns have no end marker.
constexpr std::string_view kRolesOnly =
    "{{ tools|tojson if tools }}{% for m in messages %}{{ {'user': '<|user|>', 'assistant': "
    "'<|assistant|>', 'tool': '<|observation|>'}[m.role] }}{{ m.content }}"
    "{% for t in m.tool_calls %}<tool_call>{{ t.function|tojson }}</tool_call>{% endfor %}{% "
    "endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}";

class Bridging : public Served {
 protected:
  void ServeWith(const std::vector<std::string>& pieces, std::string_view chat_template) {
    TestModel model = Says(pieces);
    model.chat_template = chat_template;
    model.controls = {"<|user|>", "<|assistant|>", "<|observation|>"};
    model.add_bos = true;
    Serve(model);
  }

  // Has the first turn, and keeps it in `turn`.
  void Converse(const Json& more = Json::object()) {
    Json body = ChatBody("hi", more);
    body["return_token_ids"] = true;
    const Json reply = Http().Post("/v1/chat/completions", body).json();
    said = reply["choices"][0]["message"];
    turn = {{"prompt_token_ids", reply["prompt_token_ids"]},
            {"token_ids", reply["choices"][0]["token_ids"]}};
  }

  std::string Text(const std::vector<int>& ids) {
    return Http().Post("/detokenize", {{"tokens", ids}}).json()["content"];
  }

  // What is added, or the refusal.
  std::string Bridged(const char* messages) {
    Json reply =
        Http().Post("/v1/bridge", {{"previous", turn}, {"messages", Json::parse(messages)}}).json();
    if (reply.contains("error")) return reply["error"]["message"];
    const std::vector<int> ids = reply["prompt_token_ids"];
    std::vector<int> given = turn["prompt_token_ids"];
    given.insert(given.end(), turn["token_ids"].begin(), turn["token_ids"].end());
    EXPECT_EQ(std::vector(ids.begin(), ids.begin() + reply["added_from"].get<int>()), given);
    return Text({ids.begin() + std::ssize(given), ids.end()});
  }

  // What the usual method would add: the full render, less the length of the one before.
  std::string Sliced(const char* messages) {
    Json body = ChatBody("hi", {{"chat_template_kwargs", {{"add_generation_prompt", false}}}});
    body["messages"].push_back(said);
    const int before = Http().Post("/tokenize", body).json()["count"];
    body.erase("chat_template_kwargs");
    body["messages"].push_back(Json::parse(messages)[0]);
    const std::vector<int> all = Http().Post("/tokenize", body).json()["tokens"];
    return Text({all.begin() + before, all.end()});
  }

  Json said;
  Json turn;
};

constexpr const char* kMore = R"([{"role": "user", "content": "And what about more?"}])";

TEST_F(Bridging, StrippedReasoningDoesNotEatIntoTheNextMessage) {
  ServeWith({"<think>", "Hm.", "</think>", "Yes"}, kStripping);
  Converse();
  EXPECT_EQ(Bridged(kMore),
            "\n<|im_start|>user\nAnd what about more?<|im_end|>\n<|im_start|>assistant:");
  EXPECT_THAT(Sliced(kMore), testing::Not(HasSubstr("And what")));
}

TEST_F(Bridging, ACutTurnGetsItsCloser) {
  ServeWith({"<think>", "Hm.", "</think>", "Yes", "STOP"}, kStripping);
  const std::string rest =
      "<|im_end|>\n<|im_start|>user\nAnd what about more?<|im_end|>\n<|im_start|>assistant:";
  Converse({{"max_tokens", 2}});
  EXPECT_EQ(Bridged(kMore), "</think>" + rest);
  Converse({{"stop", "STOP"}, {"reasoning_effort", "none"}});
  EXPECT_EQ(Bridged(kMore), rest);
  EXPECT_THAT(Sliced(kMore), testing::StartsWith("<|im_start|>"));
}

TEST_F(Bridging, AnEndTokenThatIsTheNextRolesMarkerIsNotDoubled) {
  ServeWith({R"(<tool_call>{"name": "get", "arguments": {}}</tool_call>)", "<|observation|>"},
            kRolesOnly);
  Converse(Json::parse(R"({"tools": [{"function": {"name": "get"}}]})"));
  const char* result = R"([{"role": "tool", "content": "Sun"}])";
  EXPECT_THAT(Text(turn["token_ids"]), testing::EndsWith("<|observation|>"));
  EXPECT_EQ(Bridged(result), "Sun<|assistant|>");
  EXPECT_EQ(Sliced(result), "<|observation|>Sun<|assistant|>");
  EXPECT_EQ(Bridged(kMore), "<|user|>And what about more?<|assistant|>");
}

TEST_F(Bridging, WhatCannotBeKnownIsRefused) {
  ServeWith({"Yes"},
            "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}{% for m in "
            "messages if m.role != 'system' %}"
            "{{ loop.index if m.content == 'Count' }}{{ m.name }}{{ m.content }}{{ "
            "m.tool_calls|tojson if m.tool_calls }}<|im_end|>{% endfor %}:");
  Converse();
  EXPECT_THAT(Bridged(R"([{"role": "assistant", "content": "a"}])"),
              HasSubstr("may not hold an assistant's turn"));
  EXPECT_THAT(Bridged(R"([{"role": "system", "content": "a"}])"),
              HasSubstr("moves it into the earlier text"));
  EXPECT_THAT(Bridged(R"([{"role": "user", "content": "Count"}])"),
              HasSubstr("differently after each earlier turn"));
  EXPECT_THAT(Bridged(R"([{"role": "tool", "content": "a"}])"), HasSubstr("its `name`"));
  EXPECT_EQ(Bridged(R"([{"role": "tool", "name": "get", "content": "a"}])"), "geta<|im_end|>:");
  turn["token_ids"] = {99999};
  EXPECT_THAT(Bridged(kMore), HasSubstr("has the token id 99999"));
  EXPECT_EQ(ReasonName(client().Bridge({})), "INVALID_ARGUMENT");
}

TEST_F(Bridging, ChatTakesThePreviousTurnAndRenderShowsWhereItDiffers) {
  ServeWith({"<think>", "Hm.", "</think>", "Yes"}, kStripping);
  Converse();
  const Json bridged = {
      {"previous",
       {{"prompt_ids", turn["prompt_token_ids"]}, {"completion_ids", turn["token_ids"]}}},
      {"messages", Json::parse(kMore)}};
  const std::string file = dir.Write("bridged.json", bridged.dump());
  Program differs(
      {kDrover, "--server", daemon().address(), "render", "--request", file, "--against",
       dir.Write(
           "full.json",
           R"({"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Yes"}]})")});
  differs.Wait();
  EXPECT_THAT(differs.out(), HasSubstr("first differ at index 21.\n"));

  const size_t read = turn["prompt_token_ids"].size() + turn["token_ids"].size() - 1;
  const Json reply =
      Http()
          .Post("/v1/chat/completions",
                ChatBody("<|im_end|>", {{"previous", turn}, {"return_token_ids", true}}))
          .json();
  EXPECT_EQ(reply["usage"]["prompt_tokens_details"]["cached_tokens"], read);
  EXPECT_EQ(std::ranges::count(reply["prompt_token_ids"].get<std::vector<int>>(), kTurnEnd), 3);
}

}  // namespace

}  // namespace drover::test
