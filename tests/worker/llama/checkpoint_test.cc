#include <fcntl.h>
#include <numeric>
#include <random>
#include <set>

#include "absl/crc/crc32c.h"
#include "tests/worker/llama/real_attention.h"
#include "worker/llama/cache/checkpoint_pacer.h"

namespace drover::test {
namespace {

// Two layers of 64 keys and 64 values, and a little for each token's place.
constexpr uint64_t kTokenBytes = 530;

class Checkpointed : public RealAttention {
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

TEST_F(Checkpointed, MoreConversationsThanSlotsAreNotReadAgain) {
  EXPECT_THAT(ComeBack(model, 8, {1, 2, 3, 4, 5, 6, 7, 8}), testing::Each(199));
}

TEST_F(Checkpointed, NoScopeSeesAnothersTokensInASlotABatchOrACopy) {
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

TEST_F(Checkpointed, TheOldestGoesWhenTheMemoryIsFull) {
  Loaded tight(path, 1, kTokenBytes * 211 * 7 / 2);
  EXPECT_THAT(ComeBack(tight, 5, {4, 3, 1}), testing::ElementsAre(199, 199, 0));
}

TEST_F(Checkpointed, OneIsRestoredThoughTheEvictionForItPushesItOut) {
  Loaded tight(path, 1, kTokenBytes * 211 * 5 / 2);
  EXPECT_THAT(ComeBack(tight, 3, {2}), testing::ElementsAre(199));
}

TEST_F(Checkpointed, ASlotWhoseCheckpointWasDroppedGetsAnotherWhenItIsEvicted) {
  Loaded tight(path, 2, kTokenBytes * 1000);
  const auto ask = [&](int id, int shared, int own, int variant) {
    wire::Generate call = Generation(shared, own, variant);
    call.mutable_plan()->set_max_tokens(1);
    Must(tight->Start(id, call));
    tight.Finish();
    return tight.cached[id];
  };
  ask(1, 0, 300, 1);
  ask(2, 800, 0, 0);
  ask(3, 0, 100, 2);
  EXPECT_EQ(ask(4, 0, 300, 1), 299);
}

TEST_F(Checkpointed, RequestsThatShareANewPrefixSaveItOnce) {
  for (int id = 1; id <= 3; ++id) Must(model->Start(id, Generation(600, 10, id)));
  while (
      std::ranges::any_of(std::array{1, 2, 3}, [&](int id) { return model.replies[id].empty(); }))
    model.Step();
  EXPECT_EQ(model->made, 1);
}

TEST_F(Checkpointed, APrefixFromASlotWhoseCheckpointWasDroppedIsSavedAgain) {
  Loaded tight(path, 3, kTokenBytes * 1000);
  const std::array calls = {Generation(300, 400, 1), Generation(0, 800, 2), Generation(300, 10, 3)};
  for (int id = 0; id < 3; ++id) {
    Must(tight->Start(id, calls[id]));
    tight.Finish();
  }
  EXPECT_EQ(tight.cached[2], 300);
  const CheckpointPtr best = tight->Best(calls[2]);
  ASSERT_NE(best, nullptr);
  EXPECT_GE(UsableTokens(best->info, calls[2].prompt()), 300);
}

TEST_F(Checkpointed, AShortPromptWithALongReplyComesBackWhole) {
  wire::Generate call = Generation(20, 3, 1);
  call.mutable_plan()->set_max_tokens(300);
  Run(1, call);
  Run(2, Generation(20, 3, 2));
  Run(3, call);
  EXPECT_EQ(model.cached[3], 22);
}

TEST_F(Checkpointed, WithNoRoomTheSlotsStillKeepTheirs) {
  for (const uint64_t bytes : {uint64_t{0}, kTokenBytes * 100}) {
    Loaded none(path, 2, bytes);
    EXPECT_THAT(ComeBack(none, 3, {3, 2, 1}), testing::ElementsAre(199, 199, 0));
  }
}

TEST_F(Checkpointed, AChatThatKeepsDroppingItsEndPushesNoOtherOut) {
  Loaded tight(path, 4, kTokenBytes * 200);
  for (int id = 0; id < 8; ++id) {
    Must(tight->Start(id, id % 7 == 0 ? Generation(0, 40, 0) : Generation(100, 40, id)));
    tight.Finish();
  }
  EXPECT_EQ(tight.cached[7], 39);
}

TEST_F(Checkpointed, AFollowerKeepsWhatItsLeaderReadWhenAnotherTakesThatSlot) {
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

class CheckpointedAs : public RealAttention, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Each, CheckpointedAs, testing::Values("llama", "gemma3", "lfm2"),
                         [](const auto& kind) { return kind.param; });

TEST_P(CheckpointedAs, AConversationGoesOnAfterOthersHadItsSlot) {
  Become({.architecture = GetParam()});
  wire::Generate next = Generation(0, 100, 1);
  next.mutable_plan()->set_max_tokens(40);
  Run(1, next);
  for (int id = 2; id <= 5; ++id) Run(id, Generation(0, 100, id));
  next.mutable_prompt()->Add(model.replies[1].begin(), model.replies[1].end());
  next.add_prompt(kTurnEnd);
  Run(6, next);
  EXPECT_EQ(model.cached[6], 139);
}

TEST_P(CheckpointedAs, AnotherWorkerResumesAReplyWithoutItsPrefill) {
  for (const bool quantized : {false, true}) {
    engine_options.quantized_cache = quantized;
    Become({.architecture = GetParam()});
    wire::Generate call = Generation(0, 300, 1);
    Must(model->Start(1, call));
    while (model.replies[1].size() < 5) model.Step();

    Loaded next(path, 3, 1 << 24, /*draft=*/true, engine_options);
    next->cache = model->cache;
    next.replies[1] = model.replies[1];
    const std::vector<int32_t> expected = Cold(call);
    call.mutable_reply()->Assign(model.replies[1].begin(), model.replies[1].end());
    Must(next->Start(1, call));
    next.Finish();
    EXPECT_GE(next.cached[1], 300);
    EXPECT_EQ(next.replies[1], expected);
  }
}

TEST_P(CheckpointedAs, AModelThatIsUnloadedKeepsItsRepliesToo) {
  Become({.architecture = GetParam()});
  wire::Generate talk = Generation(0, 100, 1);
  talk.mutable_plan()->set_max_tokens(40);
  Run(1, talk);
  model->Unload();
  const auto cache = model->cache;
  talk.mutable_prompt()->Add(model.replies[1].begin(), model.replies[1].end());
  talk.add_prompt(kTurnEnd);
  model = Loaded(path);
  model->cache = cache;
  Run(2, talk);
  EXPECT_EQ(model.cached[2], 139);
}

TEST_F(Checkpointed, ADamagedOrHalfWrittenFileIsReportedAndNeverUsed) {
  wire::Generate call = Generation(0, 300, 1);
  Run(1, call);
  const CheckpointPtr saved = model->Best(call);
  const std::string bytes = ReadFile(absl::StrCat("/proc/self/fd/", saved->file->get()));
  EXPECT_LT(pwrite(saved->file->get(), "x", 1, 0), 0) << "it must be sealed";
  *call.mutable_checkpoint() = saved->info;
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  std::string flipped = bytes;
  flipped[bytes.size() / 2] ^= 1;
  for (const auto& [content, summed] : {std::pair(bytes, true),
                                        {flipped, true},
                                        {bytes.substr(0, bytes.size() / 2), false},
                                        {std::string(bytes.size(), '\0'), false}}) {
    call.mutable_checkpoint()->clear_checksum();
    if (summed) call.mutable_checkpoint()->set_checksum(checksum);
    Loaded next(path);
    const int file = open(dir.Write("checkpoint", content).c_str(), O_RDONLY);
    Must(next->Start(1, call, std::make_shared<Fd>(file)));
    next.Finish();
    EXPECT_EQ(next.cached[1], content == bytes ? 299 : 0);
    EXPECT_EQ(next.damaged_checkpoints, content == bytes ? 0 : 1);
    EXPECT_EQ(next.replies[1], model.replies[1]);
  }
}

TEST_F(Checkpointed, TheLayoutDiffersWithAllThatChangesTheCache) {
  const auto layout = [](const Loaded& loaded) { return loaded->Describe().cache_layout(); };
  const auto with = [&](const EngineOptions& options) {
    return layout(Loaded(path, 3, 1 << 24, true, options));
  };
  EXPECT_EQ(with({.threads = 2}), layout(model));
  const std::set<std::string> layouts = {layout(model),
                                         layout(Loaded(path, 2)),
                                         layout(Loaded(TestModel{.seed = 2}.Write(dir / "2.gguf"))),
                                         with({.kernels = "off"}),
                                         with({.context = 512}),
                                         with({.quantized_cache = true})};
  EXPECT_EQ(layouts.size(), 6);
}

TEST(CheckpointPacer, CheckpointsTakeAtMostThreePercentOfTheTime) {
  CheckpointPacer pacer;
  EXPECT_FALSE(pacer.IsDue(3000, absl::Milliseconds(900), /*prefilling=*/false));
  pacer.OnTimed(3000, absl::Milliseconds(90));
  EXPECT_FALSE(pacer.IsDue(3000, absl::Seconds(2.9), /*prefilling=*/false));
  EXPECT_TRUE(pacer.IsDue(3000, absl::Seconds(3.1), /*prefilling=*/false));
  EXPECT_FALSE(pacer.IsDue(6000, absl::Seconds(5.9), /*prefilling=*/false));
  EXPECT_FALSE(pacer.IsDue(3000, absl::Seconds(17), /*prefilling=*/true));
}

TEST_P(CheckpointedAs, AProbeWipesNoConversationThoughNoneMayBeSaved) {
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

TEST_P(CheckpointedAs, NoMixOfTurnsProbesAndCancelsChangesAReply) {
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
