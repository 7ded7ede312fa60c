// The logprobs of a prompt's tokens.
#include "tests/worker/llama/real_attention.h"

namespace drover::test {
namespace {

wire::Generate Scoring(wire::Generate call) {
  call.mutable_plan()->set_logprobs(true);
  call.mutable_plan()->set_prompt_logprobs(true);
  return call;
}

TEST_F(RealAttention, APromptsLogprobsAreThoseThatItsTokensHadInAReply) {
  for (const char* architecture : {"llama", "gemma3", "lfm2"}) {
    SCOPED_TRACE(architecture);
    Become({.architecture = architecture});
    wire::Generate call = Generation(0, 1, 1);
    call.mutable_plan()->set_logprobs(true);
    call.mutable_plan()->set_max_tokens(100);
    Run(1, call);
    call.mutable_prompt()->Add(model.replies[1].begin(), model.replies[1].end());
    Run(2, Scoring(call));
    ASSERT_EQ(model.scores[2].size(), 101);
    EXPECT_THAT(std::span(model.scores[2]).subspan(1),
                testing::Pointwise(testing::FloatNear(0.02F), model.logprobs[1]));
    EXPECT_EQ(model.cached[2], 0);
  }
}

TEST_F(RealAttention, PromptsThatShareAPrefixAreEachScoredWholeAFewTokensAtATime) {
  for (int id = 1; id <= 3; ++id) Must(model->Start(id, Scoring(Generation(80, 5, id))));
  while (model->Busy()) {
    int scored = 0;
    for (const wire::Report& report : model.Step()) scored += report.progress().scored_size();
    EXPECT_LE(scored, wire::kMaxExtraLogits + 3);
  }
  for (int id = 1; id <= 3; ++id) {
    ASSERT_EQ(model.scores[id].size(), 85);
    EXPECT_THAT(
        std::span(model.scores[id]).first(80),
        testing::Pointwise(testing::FloatNear(0.02F), std::span(model.scores[1]).first(80)));
    EXPECT_EQ(model.replies[id], Cold(Generation(80, 5, id)));
  }
}

TEST_F(RealAttention, ScoringGoesOnFromAnyTokenWithOrWithoutTheCache) {
  wire::Generate call = Scoring(Generation(0, 70, 1));
  Run(1, call);
  for (const int done : {1, 2, 33, 69, 70}) {
    call.set_scored(done);
    Loaded fresh(path);
    for (Loaded* worker : {&fresh, &model}) {
      Must((*worker)->Start(1 + done, call));
      worker->Finish();
      EXPECT_THAT(
          worker->scores[1 + done],
          testing::Pointwise(testing::FloatNear(0.02F), std::span(model.scores[1]).subspan(done)));
    }
    EXPECT_EQ(model.cached[1 + done], done - 1);
  }
}

}  // namespace
}  // namespace drover::test
