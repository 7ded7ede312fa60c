#include "worker/llama/cache/compaction.h"

#include "tests/worker/llama/real_attention.h"

namespace drover::test {
namespace {

// In `row`, "R" is a decoding slot, "p" a prefilling one and "." a free one. Returns the slots
// after each move.
std::vector<std::string> Changes(std::string row) {
  std::vector<std::string> rows;
  while (true) {
    std::vector<SlotUse> slots(row.size());
    std::ranges::transform(row, slots.begin(), [](char c) {
      return c == 'R' ? SlotUse::kDecoding : c == 'p' ? SlotUse::kPrefilling : SlotUse::kFree;
    });
    const std::optional<SlotMove> change = NextCompactionMove(slots);
    if (!change) return rows;
    std::swap(row[change->from], row[change->to]);
    rows.push_back(row);
  }
}

TEST(Compaction, BringsRepliesTogetherInTheFewestChanges) {
  using testing::ElementsAre;
  for (const char* row : {".", "R", "pp", "..RRR.p", "RpR."})
    EXPECT_THAT(Changes(row), ElementsAre());
  EXPECT_THAT(Changes("RR.RR"), ElementsAre("RRRR."));
  EXPECT_THAT(Changes("R...RRR"), ElementsAre("...RRRR"));
  EXPECT_THAT(Changes("RR...RR"), ElementsAre("RRR...R", "RRRR..."));
}

// The parameter includes the RAM for KV state outside the slots: plenty, or only enough for a short
// conversation. Its last part selects a Q8_0 KV cache.
class Moving : public RealAttention,
               public testing::WithParamInterface<std::tuple<const char*, int, bool>> {
 protected:
  Moving() {
    engine_options = {.quantized_cache = std::get<2>(GetParam())};
    Become({.architecture = std::get<0>(GetParam())}, std::get<1>(GetParam()));
  }

  wire::Generate NextTurn(int id, wire::Generate call) {
    call.mutable_prompt()->Add(model.replies[id].begin(), model.replies[id].end());
    call.add_prompt(kTurnEnd);
    return call;
  }
};
INSTANTIATE_TEST_SUITE_P(Each, Moving,
                         testing::Combine(testing::Values("llama", "gemma3", "lfm2"),
                                          testing::Values(1 << 24, 40'000), testing::Bool()),
                         [](const auto& kind) {
                           return absl::StrCat(std::get<0>(kind.param), "_",
                                               std::get<1>(kind.param),
                                               std::get<2>(kind.param) ? "_q8" : "");
                         });

TEST_P(Moving, ChangesNoReplyAndLosesNoConversation) {
  std::vector<wire::Generate> calls = {Generation(0, 200, 0), Generation(0, 30, 1),
                                       Generation(0, 200, 2)};
  calls[1].mutable_plan()->set_max_tokens(2);
  for (int id = 0; id < 3; ++id) Must(model->Start(id, calls[id]));
  model.Finish();
  // Every slot now holds something.
  Must(model->Probe());
  for (int id = 0; id < 3; ++id) {
    EXPECT_EQ(model.replies[id], Cold(calls[id])) << id;
    const wire::Generate next = NextTurn(id, calls[id]);
    Run(10 + id, next);
    EXPECT_EQ(model.cached[10 + id], next.prompt_size() - 2) << id;
  }
}

TEST_P(Moving, OneConversationGoesOnInSeveralSlotsAtOnce) {
  Run(1, Generation(0, 200, 1));
  std::map<int, wire::Generate> calls;
  for (int id = 2; id <= 4; ++id) {
    wire::Generate& call = calls[id] = NextTurn(1, Generation(0, 200, 1));
    call.add_prompt(kFirstByte + id);
    Must(model->Start(id, call));
  }
  model.Finish();
  for (const auto& [id, call] : calls) {
    EXPECT_EQ(model.replies[id], Cold(call)) << id;
    EXPECT_EQ(model.cached[id], 211) << id;
  }
}

}  // namespace
}  // namespace drover::test
