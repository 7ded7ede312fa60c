#include <numeric>
#include <random>
#include <set>

#include "tests/worker/llama/real_attention.h"

namespace drover::test {
namespace {

// Two layers of 64 keys and 64 values, and a little for each token's place.
constexpr uint64_t kTokenBytes = 530;

class Parked : public RealAttention {
 protected:
  // Runs the conversations 1 to `count`, and returns what is cached when they come back in `order`.
  std::vector<int> ComeBack(Loaded& loaded, int count, const std::vector<int>& order) {
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 1);
    all.insert(all.end(), order.begin(), order.end());
    std::vector<int> cached;
    for (int id = 0; id < std::ssize(all); ++id) {
      const wire::Generate call = Generation(0, 200, all[id]);
      Must(loaded->Start(id, call));
      loaded.Finish();
      if (id < count) continue;
      EXPECT_EQ(loaded.replies[id], loaded.replies[all[id] - 1]) << id;
      cached.push_back(loaded.cached[id]);
    }
    return cached;
  }
};

TEST_F(Parked, MoreConversationsThanSlotsAreNotReadAgain) {
  EXPECT_THAT(ComeBack(model, 8, {1, 2, 3, 4, 5, 6, 7, 8}), testing::Each(199));
}

TEST_F(Parked, NoScopeSeesAnothersTokensInASlotABatchOrACopy) {
  std::minstd_rand random(1);
  std::set<std::string> seen;
  for (int id = 0; id < 60; id += 2) {
    std::array<std::string, 2> scopes;
    for (const int i : {0, 1}) {
      wire::Generate call = Generation(0, 100, 1);
      call.mutable_plan()->set_max_tokens(static_cast<int>(2 + random() % 9));
      call.set_cache_scope(scopes[i] = absl::StrCat(i, " ", random() % 6));
      Must(model->Start(id + i, call));
    }
    model.Finish();
    for (const int i : {0, 1}) {
      EXPECT_EQ(model.cached[id + i], seen.insert(scopes[i]).second ? 0 : 99) << id + i;
      EXPECT_EQ(model.replies[id + i][1], model.replies[0][1]);
    }
  }
}

TEST_F(Parked, TheOldestGoesWhenTheMemoryIsFull) {
  Loaded tight(path, 1, kTokenBytes * 211 * 7 / 2);
  EXPECT_THAT(ComeBack(tight, 5, {4, 3, 1}), testing::ElementsAre(199, 199, 0));
}

TEST_F(Parked, OneIsNotPushedOutJustAsItIsWanted) {
  Loaded tight(path, 1, kTokenBytes * 211 * 3 / 2);
  EXPECT_THAT(ComeBack(tight, 2, {1}), testing::ElementsAre(199));
}

TEST_F(Parked, AShortPromptWithALongReplyComesBackWhole) {
  wire::Generate call = Generation(20, 3, 1);
  call.mutable_plan()->set_max_tokens(300);
  Run(1, call);
  Run(2, Generation(20, 3, 2));
  Run(3, call);
  EXPECT_EQ(model.cached[3], 22);
}

TEST_F(Parked, WithNoRoomTheSlotsStillKeepTheirs) {
  for (const uint64_t bytes : {uint64_t{0}, kTokenBytes * 100}) {
    Loaded none(path, 2, bytes);
    EXPECT_THAT(ComeBack(none, 3, {3, 2, 1}), testing::ElementsAre(199, 199, 0));
  }
}

TEST_F(Parked, AChatThatKeepsDroppingItsEndPushesNoOtherOut) {
  Loaded tight(path, 4, kTokenBytes * 200);
  for (int id = 0; id < 8; ++id) {
    Must(tight->Start(id, id % 7 == 0 ? Generation(0, 40, 0) : Generation(100, 40, id)));
    tight.Finish();
  }
  EXPECT_EQ(tight.cached[7], 39);
}

TEST_F(Parked, AFollowerKeepsWhatItsLeaderReadWhenAnotherTakesThatSlot) {
  Loaded two(path, 2);
  Must(two->Start(1, Generation(900, 10, 1)));
  Must(two->Start(2, Generation(900, 10, 2)));
  two.Step();
  two.Step();
  two->Cancel(1);
  Must(two->Start(3, Generation(0, 10, 3)));
  two.Finish();
  EXPECT_EQ(two.cached[2], 512);
  EXPECT_EQ(two.replies[2], Cold(Generation(900, 10, 2)));
}

class ParkedAs : public RealAttention, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Each, ParkedAs, testing::Values("llama", "gemma3", "lfm2"),
                         [](const auto& kind) { return kind.param; });

TEST_P(ParkedAs, AConversationGoesOnAfterOthersHadItsSlot) {
  Become({.architecture = GetParam()});
  for (int id = 1; id <= 5; ++id) Run(id, Generation(0, 100, id));
  wire::Generate next = Generation(0, 100, 1);
  next.mutable_prompt()->Add(model.replies[1].begin(), model.replies[1].end());
  next.add_prompt(kTurnEnd);
  Run(6, next);
  EXPECT_EQ(model.cached[6], 111);
}

TEST_P(ParkedAs, AProbeWipesNoConversationThoughNoneMayBeParked) {
  Loaded one(TestModel{.architecture = GetParam()}.Write(dir / "one.gguf"), 1, 0);
  wire::Generate talk = Generation(0, 100, 1);
  Must(one->Start(1, talk));
  one.Finish();
  Must(one->Probe());
  talk.mutable_prompt()->Add(one.replies[1].begin(), one.replies[1].end());
  talk.add_prompt(kTurnEnd);
  Must(one->Start(2, talk));
  one.Finish();
  EXPECT_EQ(one.cached[2], 111);
}

TEST_P(ParkedAs, NoMixOfTurnsProbesAndCancelsChangesAReply) {
  for (const uint64_t tokens : {1500, 150, 0}) {
    SCOPED_TRACE(tokens);
    std::minstd_rand random(7 + tokens);
    Become({.context = 512, .architecture = GetParam()}, kTokenBytes * tokens);
    std::vector<wire::Generate> talks(6);
    std::map<uint64_t, wire::Generate> asked;
    for (uint64_t id = 0; id < 45;) {
      for (int together = 1 + static_cast<int>(random() % 3); together > 0; --together, ++id) {
        const int who = static_cast<int>(random() % talks.size());
        wire::Generate& talk = talks[who];
        if (talk.prompt().empty() || talk.prompt_size() > 400)
          talk = Generation(who % 2 * 150, 40, who);
        if (random() % 4 == 0) talk.mutable_prompt()->Truncate(talk.prompt_size() * 3 / 4);
        for (size_t more = random() % 80; more > 0; --more)
          talk.add_prompt(kFirstByte + static_cast<int>(random() % 256));
        talk.mutable_plan()->set_temperature(0);
        talk.mutable_plan()->set_max_tokens(2 + static_cast<int>(random() % 6));
        Must(model->Start(id, asked[id] = talk));
        if (random() % 2 == 0) model.Step();
        if (random() % 8 == 0) Must(model->Probe());
        if (random() % 8 != 0) continue;
        model->Cancel(id);
        asked.erase(id);
      }
      model.Finish();
    }
    for (const auto& [id, call] : asked) EXPECT_EQ(model.replies[id], Cold(call)) << id;
  }
}

}  // namespace
}  // namespace drover::test
