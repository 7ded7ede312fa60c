// What a request gets from its model's makers and from the config.
#include "tests/e2e/store/fixture.h"

namespace drover::test {
namespace {

using testing::ContainsRegex;

class ModelDefaults : public WithStore {
 protected:
  std::string Content(const std::string& model, Json more = Json::object()) {
    more["model"] = model;
    return Http()
        .Post("/v1/chat/completions", ChatBody("hi", more))
        .json()["choices"][0]["message"]["content"];
  }
};

TEST_F(ModelDefaults, TheRequestComesFirstThenTheConfigThenTheMakers) {
  TestModel plain;
  TestModel advised = plain;
  advised.numbers = {{"general.sampling.temp", 0}, {"general.sampling.top_p", 7}};
  Launch(DeviceConfig() + ModelConfig(plain.Write(dir / "plain.gguf")) +
         ModelConfig(advised.Write(dir / "advised.gguf")) +
         ModelConfig(dir / "advised.gguf", "name = 'set'\nsampling.temperature = 5"));
  const std::string greedy = Content("plain", {{"temperature", 0}});
  const std::string hot = Content("plain", {{"temperature", 5}});
  ASSERT_NE(greedy, hot);
  ASSERT_NE(greedy, Content("plain"));
  EXPECT_EQ(Content("advised"), greedy);
  EXPECT_EQ(Content("advised", {{"temperature", 5}}), hot);
  EXPECT_EQ(Content("set"), hot);
  EXPECT_EQ(Content("set", {{"temperature", 0}}), greedy);
  EXPECT_THAT(Run("drover show advised").out,
              testing::AllOf(ContainsRegex("sampling.temperature +model +0\n"),
                             ContainsRegex("sampling.top_p +default +0.95\n")));
  EXPECT_THAT(Run("drover show set").out,
              ContainsRegex("sampling.temperature +drover.toml:[0-9]+ +5\n"));
}

TEST_F(ModelDefaults, ASystemPromptTemplateArgumentsAndALimitApplyUnlessTheRequestHasItsOwn) {
  TestModel model = Babbler();
  model.chat_template = "{{ a }}/{{ b }}/{{ enable_thinking }}/" + model.chat_template;
  Launch(DeviceConfig() +
         ModelConfig(model.Write(dir / "m.gguf"),
                     "max_tokens = 3\nsystem_prompt = 'Be brief.'\n"
                     "template_arguments = { a = 1, b = 2, enable_thinking = false }"));
  EXPECT_THAT(Run("drover render hi").out, HasSubstr("1/2/False/<|im_start|>system\nBe brief."));
  const std::string own =
      Run(R"(drover render --system Mine --template-arguments '{"b": 5}' hi)").out;
  EXPECT_THAT(own, HasSubstr("1/5/False/<|im_start|>system\nMine<|im_end|>\n<|im_start|>user"));
  EXPECT_THAT(Run("drover render --reasoning-budget 9 hi").out, HasSubstr("1/2//"));
  const auto tokens = [&](const Json& more) {
    return Http()
        .Post("/v1/chat/completions", ChatBody("hi", more))
        .json()["usage"]["completion_tokens"];
  };
  EXPECT_EQ(tokens({{"max_tokens", nullptr}}), 3);
  EXPECT_EQ(tokens({{"max_tokens", 7}}), 7);
}

TEST_F(ModelDefaults, AnEmbedderCanBeSetToCutLongInputs) {
  for (const auto& [file, content] : TinyBert(BertKind::kEmbedder)) dir.Write("e/" + file, content);
  Launch(DeviceConfig() + ModelConfig(dir / "e") +
         ModelConfig(dir / "e", "name = 'cuts'\ntruncate = true"));
  std::string text;
  for (int i = 0; i < 100; ++i) text += "word ";
  EXPECT_EQ(Http().Post("/v1/embeddings", {{"model", "e"}, {"input", text}}).status, 400);
  EXPECT_EQ(Http()
                .Post("/v1/embeddings", {{"model", "cuts"}, {"input", text}})
                .json()["usage"]["prompt_tokens"],
            32);
}

TEST_F(ModelDefaults, TheContextFlagIsCappedForEachModel) {
  for (const auto& [file, content] : TinyBert(BertKind::kEmbedder)) dir.Write("e/" + file, content);
  Put("acme/a/Q8_0", Says({"a"}));
  Program program({kDroverd, "--store", dir / "store", "--grpc", "127.0.0.1:0", "--http", "off",
                   "--model", dir / "e", "--context", "2048", "--kv-cache", "Q8_0"});
  const Client client(AwaitAddress(program, "is listening on "));
  WaitUntil("the daemon is healthy", [&] { return Must(client.ListWorkers()).healthy(); });
  EXPECT_EQ(Stream(client, Ask("hi")).text, "a");
  const v1::ListModelsResponse list = Must(client.ListModels());
  EXPECT_EQ(list.models(0).context_size(), 32);
  EXPECT_EQ(list.models(1).context_size(), 2048);
}

}  // namespace
}  // namespace drover::test
