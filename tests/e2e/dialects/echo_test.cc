// Completions that echo their prompt with its logprobs, as evaluation harnesses ask for them.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class Echo : public Served {
 protected:
  HttpReply Complete(const Json& prompt, const Json& more = Json::object()) {
    Json body = {
        {"prompt", prompt}, {"echo", true}, {"logprobs", 1}, {"max_tokens", 1}, {"temperature", 0}};
    body.update(more);
    return Http().Post("/v1/completions", body);
  }
};

TEST_F(Echo, ThePromptsTokensComeFirstWithOffsetsIntoTheText) {
  Serve({.script = {{"", "!"}}, .add_bos = true});
  Json choice = Complete("aé<|im_end|>b").json()["choices"][0];
  EXPECT_EQ(choice["text"], "aé<|im_end|>b!");
  Json& logprobs = choice["logprobs"];
  EXPECT_EQ(logprobs["tokens"], Json({"<s>", "a", "\uFFFD", "\uFFFD", "<|im_end|>", "b", "!"}));
  EXPECT_EQ(logprobs["text_offset"], Json({0, 0, 1, 1, 2, 12, 13}));
  EXPECT_EQ(logprobs["token_logprobs"][0], nullptr);
  EXPECT_EQ(logprobs["top_logprobs"][0], nullptr);
  EXPECT_LT(logprobs["token_logprobs"][1], -5);
  EXPECT_GT(logprobs["top_logprobs"][1]["!"], -0.1);

  Json alone = Complete(Json::parse("[[103, 104], [103]]"), {{"max_tokens", 0}}).json();
  EXPECT_EQ(alone["choices"][0]["text"], "ab");
  EXPECT_EQ(alone["choices"][1]["logprobs"]["token_logprobs"], Json::array({nullptr}));
  EXPECT_EQ(alone["choices"][1]["finish_reason"], "length");
  EXPECT_EQ(alone["usage"]["completion_tokens"], 0);
  EXPECT_EQ(Complete("ab", {{"max_tokens", 0}, {"stream", true}})
                .events()[0]["choices"][0]["logprobs"]["tokens"]
                .size(),
            3);
  EXPECT_EQ(Complete(std::vector(128, std::vector(200, 103)), {{"logprobs", 20}, {"stream", true}})
                .json()["error"]["param"],
            "logprobs");
}

TEST_F(Echo, AWorkerThatDiesWhileItScoresCostsNoEntry) {
  dir.Write("crash-at-step", "");
  Serve({}, FaultyProgram());
  const std::string prompt(300, 'a');
  Json broken = Complete(prompt).json()["choices"][0];
  EXPECT_EQ(broken["drover"]["resumes"], 1);
  const std::vector<Json> whole =
      Complete(prompt).json()["choices"][0]["logprobs"]["token_logprobs"];
  ASSERT_EQ(broken["logprobs"]["token_logprobs"].size(), 301);
  for (int i = 1; i <= 300; ++i)
    EXPECT_NEAR(broken["logprobs"]["token_logprobs"][i], whole[i], 0.02);
}

}  // namespace
}  // namespace drover::test
