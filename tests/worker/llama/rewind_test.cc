#include "tests/worker/llama/real_attention.h"
#include "worker/llama/cache/contents.h"

namespace drover::test {
namespace {

// A prompt of messages with these sizes, and the header of the reply. Messages of one size are
// equal.
wire::Generate Chat(const std::vector<int>& sizes) {
  wire::Generate call = Generation(0, 0, 1);
  for (const int size : sizes) {
    call.add_prompt(kTurnStart);
    call.mutable_prompt()->MergeFrom(Generation(0, size, size % 200).prompt());
  }
  call.add_prompt(kTurnStart);
  call.add_prompt(kThink);  // A later prompt drops it, as Qwen3.5's template does.
  call.mutable_plan()->add_turn_ids(kTurnStart);
  return call;
}

// The parameter is the architecture, and whether the KV cache is Q8_0.
class RewindPoints : public RealAttention,
                     public testing::WithParamInterface<std::tuple<const char*, bool>> {
 protected:
  RewindPoints() {
    engine_options.quantized_cache = std::get<1>(GetParam());
    Become({.architecture = std::get<0>(GetParam())});
  }
};
INSTANTIATE_TEST_SUITE_P(Each, RewindPoints,
                         testing::Combine(testing::Values("gemma3", "lfm2"), testing::Bool()),
                         [](const auto& kind) {
                           return absl::StrCat(std::get<0>(kind.param),
                                               std::get<1>(kind.param) ? "_q8" : "");
                         });

TEST_P(RewindPoints, TheNextTurnReusesAllButTheReplyThatWasRewritten) {
  Run(1, Chat({99, 199}));
  Run(2, Chat({99, 199, 9, 19}));
  Run(3, Chat({99, 199, 9, 19}));
  EXPECT_GE(model.cached[2], 300);
  EXPECT_GE(model.cached[3], 330);
}

TEST_P(RewindPoints, AnotherConversationReusesTheSystemPrompt) {
  Run(1, Chat({99, 199}));
  Run(2, Chat({99, 49}));
  Run(3, Chat({99, 199, 9, 19}));
  EXPECT_GE(model.cached[2], 100);
  EXPECT_GE(model.cached[3], 300);
}

TEST_P(RewindPoints, TheyAreSavedWithTheirConversation) {
  for (int id = 1; id <= 5; ++id) Run(id, Chat({100 + id, 50}));
  Run(6, Chat({101, 50, 9, 19}));
  EXPECT_GE(model.cached[6], 153);
}

TEST_P(RewindPoints, ConversationsThatRunTogetherGetTheirOwnReplies) {
  Run(1, Chat({199, 399}));
  const std::vector<wire::Generate> calls = {Chat({199, 399, 9, 19}), Chat({199, 29}),
                                             Chat({199, 399, 8, 18})};
  for (int id = 0; id < 3; ++id) Must(model->Start(10 + id, calls[id]));
  model.Finish();
  for (int id = 0; id < 3; ++id) {
    EXPECT_EQ(model.replies[10 + id], Cold(calls[id])) << id;
    EXPECT_GE(model.cached[10 + id], 200) << id;
  }
}

TEST(RewindPointPlaces, APromptWithoutTurnsGetsOneNearItsEnd) {
  EXPECT_THAT(RewindPointPlaces(std::vector<llama_token>(100, 7), {}), testing::ElementsAre(95));
  EXPECT_THAT(RewindPointPlaces(std::vector<llama_token>(10, 7), {}), testing::IsEmpty());
}

}  // namespace
}  // namespace drover::test
