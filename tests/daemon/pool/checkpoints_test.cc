#include "proto/checkpoints.h"

#include "absl/strings/str_cat.h"
#include "tests/daemon/pool/requests.h"

namespace drover::test {
namespace {

Settings WithCheckpoints(int devices, std::optional<uint64_t> budget = std::nullopt) {
  Settings settings = World::SettingsFor(devices);
  settings.models[0].source = "checkpoints";
  settings.models[0].parked_memory = budget;
  return settings;
}

int RestoredFor(World& world, SimRequest request) {
  const auto sent = world.Send(std::move(request));
  ExpectWhole(world, sent);
  return sent->restored;
}

void CrashAfter(World& world, const SimRequest& request, size_t tokens) {
  ASSERT_TRUE(world.RunUntil([&] { return request.reply.size() >= tokens; }));
  world.Inject(request.device, Fault::kCrash);
}

TEST(Checkpoints, ARestartedOrSiblingWorkerPrefillsOnlyTheTail) {
  for (const int devices : {1, 2}) {
    World world(WithCheckpoints(devices));
    const auto request = world.Send(Request(1, 40, 200));
    CrashAfter(world, *request, 10);
    CrashAfter(world, *request, 30);
    ExpectWhole(world, request);
    EXPECT_EQ(request->resumes, 2);
    EXPECT_GE(request->restored, 226);
    EXPECT_THAT(world.violations, testing::IsEmpty());
  }
}

TEST(Checkpoints, ARequestWhoseRestoreKillsTheWorkerRecomputesAndIsNotPoison) {
  Settings settings = WithCheckpoints(1);
  settings.supervision.poison_crashes = 1;
  World world(settings);
  const auto request = world.Send(Request(1, 40, 200));
  CrashAfter(world, *request, 10);
  world.restores_crash = true;
  ExpectWhole(world, request);
  EXPECT_EQ(request->resumes, 2);
  EXPECT_EQ(request->restored, 0);
}

TEST(Checkpoints, TheLeastRecentlyUsedGoWhenTheBudgetIsFull) {
  World world(WithCheckpoints(1, 350));
  for (const int id : {1, 2, 3, 1, 4}) RestoredFor(world, Request(id, 2, 100));
  EXPECT_EQ(world.pool().checkpoint_bytes(), 300);
  EXPECT_EQ(RestoredFor(world, Request(1, 2, 100)), 99);
  EXPECT_EQ(RestoredFor(world, Request(2, 2, 100)), 0);
}

TEST(Checkpoints, ThatOfARunningReplyIsTheLastToGo) {
  World world(WithCheckpoints(1, 230));
  world.most_saved_tokens = 200;
  const auto slow = world.Send(Request(1, 150, 200));
  ASSERT_TRUE(world.RunUntil([&] { return !slow->reply.empty(); }));
  for (int id = 2; id < 8; ++id) RestoredFor(world, Request(id, 2, 20));
  world.Inject("d0", Fault::kCrash);
  ExpectWhole(world, slow);
  EXPECT_EQ(slow->restored, 200);
}

TEST(Checkpoints, NoScopeGetsAnothersAndASingleUseScopeLeavesNone) {
  World world(WithCheckpoints(1));
  SimRequest request = Request(1, 2, 100);
  request.scope = absl::StrCat(kSingleUseScope, 1);
  for (const int length : {1, 2}) {
    request.length = length;
    RestoredFor(world, request);
    world.RunFor(absl::Seconds(1));
    EXPECT_EQ(world.pool().checkpoint_bytes(), 0);
  }
  for (const int expected : {0, 99}) {
    for (const char* scope : {"a", "b"}) {
      request.scope = scope;
      EXPECT_EQ(RestoredFor(world, request), expected);
    }
  }
}

TEST(Checkpoints, TheyOutlastAnUnloadButNotAnotherLayoutOrABudgetOfZero) {
  Settings settings = WithCheckpoints(1);
  settings.models[0].on_demand = true;
  World world(settings);
  RestoredFor(world, Request(1, 2, 100));
  world.RunFor(2 * settings.models[0].idle_unload);
  ASSERT_EQ(world.pool().Models()[0].state, v1::MODEL_STATE_UNLOADED);
  EXPECT_EQ(RestoredFor(world, Request(1, 2, 100)), 99);
  ++settings.models[0].slots;
  world.pool().Reconfigure(settings);
  EXPECT_EQ(RestoredFor(world, Request(1, 2, 100)), 0);
  settings.models[0].parked_memory = 0;
  world.pool().Reconfigure(settings);
  world.RunFor(absl::Seconds(1));
  EXPECT_EQ(world.pool().checkpoint_bytes(), 0);
}

TEST(Checkpoints, AnUnloadedModelKeepsOnlyWhatFitsInTheSharedBudget) {
  Settings settings = WithCheckpoints(1, 1000);
  settings.models[0].on_demand = true;
  settings.devices[0].memory_budget = 16 * 150;
  World world(settings);
  for (const int id : {1, 2, 3}) RestoredFor(world, Request(id, 2, 100));
  EXPECT_EQ(world.pool().checkpoint_bytes(), 300);
  world.RunFor(2 * settings.models[0].idle_unload);
  EXPECT_EQ(world.pool().checkpoint_bytes(), 100);
}

// Random schedules of requests, cancellations, workers' faults and deaths of the daemon.
TEST(DaemonDeaths, EveryClientThatReconnectsGetsItsOwnWholeReply) {
  int continued = 0;
  int restored = 0;
  for (int seed = 1; seed <= 600; ++seed) {
    std::minstd_rand random(seed * 7919);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const auto soon = [&] { return absl::Milliseconds(below(2500)); };
    const int devices = 1 + below(2);
    Settings settings = WithCheckpoints(devices, 20 + below(200));
    settings.supervision.poison_crashes = 10;
    World world(settings, seed);
    std::vector<std::shared_ptr<SimRequest>> requests;
    for (int left = 2 + below(6); left > 0; --left) {
      SimRequest request = Request(below(3), 5 + below(25), 1 + below(30));
      request.scope = absl::StrCat(below(2));
      request.streamed = below(4) > 0;
      request.claim.priority = below(2);
      world.After(soon() / 2, [&, request, cancel = below(8) == 0 ? soon() : absl::Hours(9)] {
        world.After(cancel,
                    [sent = requests.emplace_back(world.Send(request))] { sent->Cancel(); });
      });
    }
    for (int left = 1 + below(3); left > 0; --left)
      world.After(soon(), [&, downtime = soon() / 5] { world.KillDaemon(downtime); });
    // Two in a row while a model loads would make it unavailable.
    world.After(soon(), [&, device = below(devices), fault = static_cast<Fault>(below(5))] {
      world.Inject(absl::StrCat("d", device), fault);
    });
    world.RunFor(absl::Seconds(3));
    for (const std::shared_ptr<SimRequest>& request : requests) {
      Finish(world, request);
      ASSERT_EQ(request->ends, 1) << "seed " << seed;
      if (absl::IsCancelled(request->status)) continue;
      ASSERT_EQ(request->status, absl::OkStatus()) << "seed " << seed;
      ASSERT_EQ(request->reply, request->Expected()) << "seed " << seed;
      continued += request->reconnects > 0 ? 1 : 0;
      restored += request->restored > 0 ? 1 : 0;
    }
    ASSERT_THAT(world.violations, testing::IsEmpty()) << "seed " << seed;
  }
  // The schedules must really reach the hard cases.
  EXPECT_GT(continued, 1000);
  EXPECT_GT(restored, 500);
}

}  // namespace
}  // namespace drover::test
