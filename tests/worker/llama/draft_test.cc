#include <cmath>
#include <numeric>

#include "tests/worker/llama/real_attention.h"
#include "worker/llama/draft/ngram_drafter.h"

namespace drover::test {
namespace {

using testing::ElementsAre;

constexpr StepCost kSomeCpu{.base = 1.4, .each = 0.22, .attending = 0.0006};

std::vector<size_t> KeptOf(const std::vector<double>& chances, size_t depth = 0) {
  std::vector<Draft> drafts(chances.size());
  for (size_t i = 0; i < chances.size(); ++i) {
    for (int id = 0; id < 15; ++id) drafts[i].Add(id, chances[i]);
    drafts[i].depth = depth;
  }
  CutDrafts(drafts, kSomeCpu);
  std::vector<size_t> kept(drafts.size());
  std::ranges::transform(drafts, kept.begin(), [](const Draft& draft) { return draft.ids.size(); });
  return kept;
}

TEST(Drafts, AreAsLongAsPays) {
  EXPECT_THAT(KeptOf({0.98}), ElementsAre(15));
  EXPECT_THAT(KeptOf({0.85}), ElementsAre(6));
  EXPECT_THAT(KeptOf({0.6}), ElementsAre(0));
  EXPECT_THAT(KeptOf({0.98, 0.05}), ElementsAre(15, 0));
  EXPECT_THAT(KeptOf({0.98, 0.97, 0.98, 0.97}), testing::Each(7));
  EXPECT_THAT(KeptOf(std::vector<double>(32, 0.98)), testing::Each(0));
}

TEST(Drafts, MustBeSurerAfterALongPrompt) {
  EXPECT_THAT(KeptOf({0.85}, 4000), ElementsAre(0));
  EXPECT_THAT(KeptOf({0.99}, 4000), ElementsAre(testing::Ge(7)));
}

TEST(NgramDrafts, GoOnWithThePromptOrWithACycle) {
  const std::vector<int32_t> ids = {1, 2, 3, 4, 5, 6, 9, 1, 2, 3};
  EXPECT_THAT(NgramDrafter(7).Guess(std::span(ids).first(9), 3).ids, ElementsAre());
  EXPECT_THAT(NgramDrafter(7).Guess(ids, 3).ids, ElementsAre(4, 5, 6));
  EXPECT_THAT(NgramDrafter(1).Guess(std::vector{9, 1, 2, 1, 2, 1}, 5).ids,
              ElementsAre(2, 1, 2, 1, 2));
}

TEST(NgramDrafts, GoOnAfterASmallEdit) {
  std::vector<int32_t> ids(60);
  std::iota(ids.begin(), ids.begin() + 40, 100);
  std::iota(ids.begin() + 40, ids.end(), 100);
  const auto after = [&](const std::vector<int32_t>& more) {
    std::vector<int32_t> all = ids;
    all.insert(all.end(), more.begin(), more.end());
    return NgramDrafter(40).Guess(all, 2).ids;
  };
  EXPECT_THAT(after({7, 120}), ElementsAre(121, 122));
  EXPECT_THAT(after({7, 121}), ElementsAre(122, 123));
  EXPECT_THAT(after({122}), ElementsAre(123, 124));
  EXPECT_THAT(after({7, 8, 9, 10, 120}), ElementsAre());
}

TEST(NgramDrafts, StopBeingDraftedWhenTheyKeepMissingAndAreTheSameOnAResume) {
  // Runs of eight from the prompt, each of which then goes its own way.
  std::vector<int32_t> ids(400);
  std::iota(ids.begin(), ids.end(), 0);
  NgramDrafter drafter(ids.size());
  std::vector<size_t> drafted;
  for (int32_t run = 0; run < 30; ++run) {
    for (int32_t i = 0; i < 8; ++i) ids.push_back(run * 10 + i);
    Draft draft = drafter.Guess(ids, 15);
    EXPECT_EQ(draft.chances, NgramDrafter(400).Guess(ids, 15).chances);
    CutDrafts({&draft, 1}, kSomeCpu);
    drafted.push_back(draft.ids.size());
    ids.push_back(1000 + run);
  }
  EXPECT_GT(drafted.front(), 0);
  EXPECT_THAT(std::span(drafted).subspan(5), testing::Each(0));
}

class Drafting : public RealAttention {
 protected:
  // Nearly always "a", so that long drafts are made, and some of them fail.
  static wire::Generate Monotonous(int variant, int tokens) {
    wire::Generate call = Generation(0, 20, variant);
    wire::Plan& plan = *call.mutable_plan();
    plan.set_repeat_penalty(1);
    plan.set_frequency_penalty(0);
    plan.set_temperature(10);
    plan.set_max_tokens(tokens);
    plan.set_logprobs(true);
    wire::Bias& bias = *plan.add_biases();
    bias.set_id(kFirstByte + 'a');
    bias.set_bias(88);
    return call;
  }

  // The logprobs show a stale cell in the cache even where the tokens do not.
  void ExpectAsWithoutDrafts(const std::vector<wire::Generate>& calls) {
    for (size_t id = 0; id < calls.size(); ++id) Must(model->Start(id, calls[id]));
    model.Finish();
    Loaded plain(path, 1, 0, /*draft=*/false);
    for (size_t id = 0; id < calls.size(); ++id) {
      Must(plain->Start(id, calls[id]));
      plain.Finish();
      EXPECT_EQ(model.replies[id], plain.replies[id]);
      EXPECT_EQ(model.logprobs[id], plain.logprobs[id]);
    }
    EXPECT_EQ(plain.drafted, 0);
    EXPECT_GT(model.accepted, 20);
    EXPECT_LT(model.accepted, model.drafted);
  }
};

TEST_F(Drafting, ChangesNoToken) { ExpectAsWithoutDrafts({Monotonous(1, 200)}); }

TEST_F(Drafting, ChangesNoTokenOfRepliesThatShareAStep) {
  ExpectAsWithoutDrafts({Monotonous(1, 150), Monotonous(2, 101), Monotonous(3, 150)});
}

TEST_F(Drafting, ChangesNoTokenUnderASlidingWindow) {
  Become({.architecture = "gemma3"});
  ExpectAsWithoutDrafts({Monotonous(1, 150), Monotonous(2, 150)});
}

TEST_F(Drafting, IsLeftOutWhereTheStateCannotBeWoundBack) {
  Become({.architecture = "lfm2"});
  Run(1, Monotonous(1, 100));
  EXPECT_EQ(model.drafted, 0);
}

TEST_F(Drafting, TakesWhatAGrammarForces) {
  wire::Generate call = Generation(0, 20, 1);
  call.mutable_plan()->set_max_tokens(80);
  call.mutable_plan()->set_logprobs(true);
  call.mutable_plan()->set_grammar(
      R"(root ::= ("first_name:" [0-9] ",second:" [a-z] ";lastone:" [é-ü])+)");
  ExpectAsWithoutDrafts({call});
}

TEST_F(Drafting, LosesNoTokenWhenTheGrammarThenAllowsNone) {
  wire::Generate call = Monotonous(1, 40);
  call.mutable_plan()->set_grammar(R"(root ::= "bcdefghijklma")");
  call.mutable_plan()->mutable_biases(0)->set_bias(-INFINITY);
  Run(1, call);
  EXPECT_EQ(model.replies[1].size(), 12);
  EXPECT_GT(model.accepted, 0);
}

TEST_F(Drafting, AReplyGoesOnFromInsideADraft) {
  wire::Generate call = Monotonous(1, 60);
  const std::vector<int32_t> whole = Cold(call);
  for (int done = 1; done < std::ssize(whole); done += 3) {
    call.mutable_reply()->Assign(whole.begin(), whole.begin() + done);
    Must(model->Start(done, call));
    model.Finish();
    EXPECT_EQ(model.replies[done], std::vector(whole.begin() + done, whole.end())) << done;
  }
  EXPECT_GT(model.accepted, 0);
}

TEST_F(Drafting, StaysWithinAFullContext) {
  Loaded full(TestModel{.context = 256}.Write(dir / "full.gguf"), 2);
  for (int id = 1; id <= 2; ++id) Must(full->Start(id, Monotonous(id, 236)));
  full.Finish();
  EXPECT_EQ(full.replies[1].size(), 236);
  EXPECT_EQ(full.replies[2].size(), 236);
}

}  // namespace
}  // namespace drover::test
