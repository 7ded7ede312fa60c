#include <llama-cpp.h>

#include <random>

#include "tests/worker/llama/real_attention.h"

namespace drover::test {
namespace {

TEST_F(RealAttention, EvenTheFirstTokenOfThePromptMatters) {
  wire::Generate other = Generation(10, 1, 1);
  other.set_prompt(0, kBos);
  EXPECT_NE(Cold(other), Cold(Generation(10, 1, 1)));
}

TEST_F(RealAttention, ACachedPrefixIsReusedAndChangesNothing) {
  Run(1, Generation(40, 10, 1));
  Must(model->Probe());
  Run(2, Generation(40, 10, 2));
  Run(3, Generation(40, 10, 2));
  EXPECT_THAT(model.cached,
              testing::ElementsAre(std::pair(1, 0), std::pair(2, 40), std::pair(3, 49)));
}

TEST_F(RealAttention, AShortCommonPrefixDoesNotEvictAConversation) {
  Run(1, Generation(5, 60, 1));
  Run(2, Generation(5, 60, 2));
  Run(3, Generation(5, 60, 1));
  EXPECT_EQ(model.cached[2], 5);
  EXPECT_EQ(model.cached[3], 64);
}

TEST_F(RealAttention, RequestsInOneBatchGetTheirOwnRepliesAndShareTheirPrefix) {
  for (int id = 1; id <= 3; ++id) Must(model->Start(id, Generation(600, 20, id)));
  model.Finish();
  for (int id = 1; id <= 3; ++id) EXPECT_EQ(model.replies[id], Cold(Generation(600, 20, id))) << id;
  EXPECT_THAT(model.cached,
              testing::ElementsAre(std::pair(1, 0), std::pair(2, 600), std::pair(3, 600)));
}

TEST_F(RealAttention, AReplyGoesOnFromAnyToken) {
  const std::vector<int32_t> whole = Cold(Generation(0, 20, 1));
  for (int done = 1; done < std::ssize(whole); ++done) {
    wire::Generate call = Generation(0, 20, 1);
    call.mutable_reply()->Assign(whole.begin(), whole.begin() + done);
    EXPECT_EQ(Cold(call), std::vector(whole.begin() + done, whole.end())) << done;
  }
}

TEST_F(RealAttention, ALongPromptDoesNotStallARunningReply) {
  Must(model->Start(1, Generation(0, 1, 1)));
  model.Step();
  Must(model->Start(2, Generation(0, 2000, 2)));
  for (int step = 0; step < 5; ++step) model.Step();
  EXPECT_EQ(model.replies[1].size(), 6);
  EXPECT_THAT(model.replies[2], testing::IsEmpty());
}

TEST_F(RealAttention, APromptsOnlyStepGivesItsFirstTokenAndTheNextPromptGetsTheRest) {
  Must(model->Start(1, Generation(0, 230, 1)));
  Must(model->Start(2, Generation(0, 600, 2)));
  const std::vector<wire::Report> reports = model.Step();
  ASSERT_EQ(reports.size(), 2);
  EXPECT_EQ(reports[0].progress().tokens_size(), 1);
  EXPECT_EQ(reports[1].progress().read(), 26);
}

TEST_F(RealAttention, AModelThatIsNotExactRepeatsAReplyWhoseWholePromptIsCached) {
  Loaded plain(path, 1, 0, /*draft=*/false, {.kernels = "off"});
  wire::Generate call = Generation(0, 100, 1);
  call.mutable_plan()->set_logprobs(true);
  for (int id = 1; id <= 2; ++id) {
    Must(plain->Start(id, call));
    plain.Finish();
  }
  EXPECT_EQ(plain.cached[2], 99);
  EXPECT_EQ(plain.logprobs[1], plain.logprobs[2]);
}

TEST_F(RealAttention, ShortPromptsCannotStarveALongOne) {
  Must(model->Start(1, Generation(0, 600, 1)));
  for (int id = 2; id < 10; ++id) {
    Must(model->Start(id, Generation(0, 256, id)));
    model.Step();
    model->Cancel(id);
  }
  EXPECT_THAT(model.replies[1], testing::Not(testing::IsEmpty()));
}

TEST_F(RealAttention, ACancelFreesItsSlotAtOnce) {
  for (int id = 1; id <= 3; ++id) Must(model->Start(id, Generation(0, 1, id)));
  model.Step();
  EXPECT_FALSE(model->Start(4, Generation(0, 5, 4)).ok());
  model->Cancel(2);
  Run(4, Generation(0, 5, 4));
  EXPECT_EQ(model.replies[2].size(), 1);
}

TEST_F(RealAttention, AReplyGoesOnInsideItsReasoningAndItsGrammar) {
  wire::Generate call = Generation(0, 20, 1);
  wire::Plan& plan = *call.mutable_plan();
  plan.set_max_tokens(40);
  plan.add_end_ids(kTurnEnd);
  plan.add_biases()->set_id(kTurnEnd);
  plan.mutable_biases(0)->set_bias(-50);
  plan.mutable_reasoning()->set_close("</r>");
  plan.mutable_reasoning()->set_opened(true);
  plan.mutable_reasoning()->set_budget(5);
  plan.set_grammar(R"(root ::= "[" [a-zé]{6} "]")");
  plan.set_frame(R"(root ::= [a-z]* "</r>" answer)");
  const std::vector<int32_t> whole = Cold(call);
  wire::Detokenize ids;
  ids.mutable_ids()->Assign(whole.begin() + 5, whole.end());
  EXPECT_THAT(Must(model->Detokenize(ids)),
              testing::MatchesRegex("</r>\\s*\\[.{6,12}\\]<\\|im_end\\|>"));
  for (int done = 1; done < std::ssize(whole); ++done) {
    call.mutable_reply()->Assign(whole.begin(), whole.begin() + done);
    EXPECT_EQ(Cold(call), std::vector(whole.begin() + done, whole.end())) << done;
  }
}

TEST_F(RealAttention, AReplyWithACostlyGrammarGoesOnFromItsEnd) {
  wire::Generate call = Generation(0, 5, 1);
  std::string grammar = "root ::= (c0";
  std::string rules;
  for (int i = 1; i < 2000; ++i) absl::StrAppend(&grammar, " | c", i);
  for (int i = 0; i < 2000; ++i) absl::StrAppend(&rules, "\nc", i, " ::= [a-z]");
  call.mutable_plan()->set_grammar(absl::StrCat(grammar, "){0,200}", rules));
  call.mutable_plan()->set_max_tokens(60);
  Run(1, call);
  const std::vector<int32_t> whole = model.replies[1];
  call.mutable_reply()->Assign(whole.begin(), whole.end() - 5);
  Must(model->Start(2, call));
  model->Cancel(2);
  EXPECT_FALSE(model->Busy());
  Run(3, call);
  EXPECT_THAT(model.replies[3], testing::ElementsAreArray(whole.end() - 5, whole.end()));
}

TEST(FullContext, EverySlotCanFillItsOwn) {
  const TempDir dir;
  Loaded model(TestModel{.context = 512}.Write(dir / "m.gguf"), 2);
  for (int id = 1; id <= 4; ++id) {
    Must(model->Start(id, Generation(0, 500, id)));
    if (id % 2 == 0) model.Finish();
    Must(model->Probe());
  }
  for (int id = 1; id <= 4; ++id) EXPECT_EQ(model.replies[id].size(), 12);
}

TEST(Vocabulary, ContinuedTextGetsNoSpaceAndTextNoControlToken) {
  const TempDir dir;
  const Loaded model(TestModel{.add_space_prefix = true}.Write(dir / "m.gguf"));
  const std::vector<int32_t> ids = model.Ids("a<", "think><|im_end|>");
  EXPECT_THAT(ids, testing::Each(testing::Ge(kFirstByte)));
  wire::Detokenize call;
  call.mutable_ids()->Assign(ids.begin(), ids.end());
  EXPECT_EQ(Must(model->Detokenize(call)), "a<think><|im_end|>");
}

TEST(Vocabulary, TextThatIsCutAtItsMarkersGetsLibllamasOwnIds) {
  const TempDir dir;
  const std::string path = TestModel{.script = {{"", "<x"}, {"", "\n\n"}},
                                     .controls = {"<a>", "<a><b>", "><c>>>>", "<b>", "aa"},
                                     .add_space_prefix = true}
                               .Write(dir / "m.gguf");
  const Loaded loaded(path);
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  const llama_model_ptr whole(llama_model_load_from_file(path.c_str(), params));
  const std::vector<std::string> parts = {"<a>", "<b>", "<c>", ">>>", "<think>", "<|im_end|>",
                                          "a",   " ",   "<",   "x",   "\n"};
  std::minstd_rand random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (int i = 0; i < 8; ++i) text += parts[random() % parts.size()];
    std::vector<llama_token> expected(200);
    expected.resize(llama_tokenize(llama_model_get_vocab(whole.get()), text.data(),
                                   static_cast<int>(text.size()), expected.data(), 200, false,
                                   true));
    wire::Tokenize call;
    call.add_pieces()->set_marked_text(text);
    ASSERT_THAT(Must(loaded->Tokenize(call)).ids(), testing::ElementsAreArray(expected)) << text;
  }
}

TEST(Vocabulary, MergesCannotArriveAtAControlToken) {
  const TempDir dir;
  const Loaded model(Says({"<s"}).Write(dir / "m.gguf"));
  EXPECT_THAT(model.Ids("<s>"),
              testing::ElementsAre(kFirstByte + '<', kFirstByte + 's', kFirstByte + '>'));
}

}  // namespace
}  // namespace drover::test
