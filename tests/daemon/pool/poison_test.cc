// Whether a crash is blamed on a request or on the device, in the simulated world.
#include <algorithm>

#include "lib/errors/failure.h"
#include "tests/daemon/pool/requests.h"

namespace drover::test {
namespace {

using absl::Milliseconds;
using absl::Minutes;
using absl::Seconds;

TEST(Pool, PoisonFailsAloneAndCostsTheDeviceNothing) {
  Settings settings = World::SettingsFor(1);
  settings.supervision.quarantine_crashes = 4;
  World world(settings);
  for (int round = 0; round < 10; ++round) {
    const auto poison = world.Send(Poison(1));
    ExpectWhole(world, world.Send(Request(2, 30)));
    Finish(world, poison);
    ASSERT_TRUE(Is(poison->status, Reason::kPoisonRequest)) << poison->status;
  }
  for (const v1::Crash& crash : world.pool().devices()[0]->history().crashes())
    EXPECT_EQ(crash.pinned_on(), "request r1");
}

TEST(Pool, PoisonIsNotPinnedOnAModelThatLoadsBesideIt) {
  Settings settings = World::SettingsFor(1);
  settings.models.push_back({.name = "other", .source = "large", .devices = {"d0"}});
  World world(settings);
  world.RunFor(Seconds(5));
  SimRequest other = Request(2, 50);
  other.model = "other";
  const auto poison = world.Send(Poison(1));
  ExpectWhole(world, world.Send(other));
  Finish(world, poison);
  EXPECT_TRUE(Is(poison->status, Reason::kPoisonRequest));
}

TEST(Pool, ASuspectIsNotBlamedForAWorkerThatWasAlreadyHung) {
  Settings settings = World::SettingsFor(1);
  settings.supervision.poison_crashes = 1;
  World world(settings);
  const auto request = world.Send(Request(1, 50));
  ASSERT_TRUE(world.RunUntil([&] { return request->reply.size() == 9; }));
  for (int resumes = 0; resumes < 3; ++resumes) {
    ASSERT_TRUE(world.RunUntil([&] { return request->resumes == resumes; }));
    world.Inject("d0", Fault::kStall);
  }
  ExpectWhole(world, request);
}

TEST(Pool, PoisonIsFoundOutOnProbationAndWhenItsClientGivesUp) {
  Settings settings = World::SettingsFor(1);
  settings.supervision.quarantine_crashes = 4;
  World world(settings);
  world.broken_devices = {"d0"};
  world.RunFor(Seconds(10));
  ASSERT_EQ(world.Worker().state(), v1::WORKER_STATE_QUARANTINED);
  world.broken_devices.clear();
  ASSERT_TRUE(world.RunUntil([&] { return world.pool().Workers().healthy(); }));
  for (int attempt = 0; attempt < 5; ++attempt) {
    const auto poison = world.Send(Poison(1));
    world.RunUntil([&] { return poison->resumes == 3 || poison->ends > 0; });
    ASSERT_EQ(poison->ends, 0) << poison->status;
    poison->Cancel();
  }
}

TEST(Pool, ADeviceThatDiesOnEveryRequestIsQuarantinedAndNoRequestIsPoison) {
  for (const bool on_demand : {false, true}) {
    Settings settings = World::SettingsFor(1);
    settings.models[0].on_demand = on_demand;
    World world(settings);
    world.dying_devices = {"d0"};
    const auto first = world.Send(Request(1));
    const auto second = world.Send(Request(2));
    Finish(world, second);
    EXPECT_TRUE(Is(first->status, Reason::kNoWorker)) << first->status;
    EXPECT_TRUE(Is(second->status, Reason::kNoWorker)) << second->status;
    EXPECT_EQ(world.runs.size(), 4);
    for (int seconds = 0; seconds < 600; ++seconds) {
      world.RunFor(Seconds(1));
      ASSERT_FALSE(world.pool().Models()[0].InService());
    }
    for (const v1::Crash& crash : world.pool().devices()[0]->history().crashes())
      EXPECT_EQ(crash.pinned_on(), "");
    world.dying_devices.clear();
    world.RunFor(Minutes(3));
    ExpectWhole(world, world.Send());
  }
}

TEST(Pool, ARequestLeavesADyingDeviceForOneThatWorks) {
  Settings settings = World::SettingsFor(2);
  settings.models[0].fallback = {"d1"};
  settings.supervision.poison_crashes = 1;
  World world(settings);
  world.dying_devices = {"d0", "d1"};
  const auto request = world.Send();
  ASSERT_TRUE(world.RunUntil([&] { return request->resumes == 2; }));
  world.dying_devices = {request->device};
  ExpectWhole(world, request);
}

TEST(Pool, ARequestThatProvokesTheOomKillerIsPoison) {
  World world(World::SettingsFor(1));
  world.crashes_are_oom = true;
  const auto poison = world.Send(Poison(1));
  Finish(world, poison);
  EXPECT_TRUE(Is(poison->status, Reason::kPoisonRequest)) << poison->status;
}

TEST(Pool, KillsFromOutsideDuringALongPrefillConvictNoRequest) {
  World world(World::SettingsFor(1));
  const auto request = world.Send(Request(1, 6, 2000));
  for (int kills = 0; kills < 8; ++kills) {
    ASSERT_TRUE(world.RunUntil(
        [&] { return request->resumes == kills && world.Worker().running_requests() == 1; }));
    world.RunFor(Seconds(10 - kills));
    world.Inject("d0", Fault::kKillFromOutside);
  }
  ExpectWhole(world, request);
  for (const v1::Crash& crash : world.pool().devices()[0]->history().crashes())
    EXPECT_EQ(crash.pinned_on(), "");
}

TEST(Pool, ASuspectWaitsForStreamsThatCannotBeResumed) {
  Settings settings = World::SettingsFor(1);
  settings.models.push_back({.name = "slow", .source = "large", .devices = {"d0"}});
  World world(settings);
  world.can_resume = false;
  SimRequest slow = Request(1, 6, 200);
  slow.model = "slow";
  const auto suspect = world.Send(slow);
  for (int crash = 0; crash < 2; ++crash) {
    ASSERT_TRUE(world.RunUntil([&] { return world.Worker().running_requests() == 1; }));
    world.Inject("d0", Fault::kCrash);
    world.RunFor(Milliseconds(50));
  }
  // The stream starts while the suspect's model is still loading.
  const auto stream = world.Send(Request(2, 200));
  ASSERT_TRUE(world.RunUntil([&] { return !stream->reply.empty(); }));
  ASSERT_EQ(suspect->resumes, 1);
  ExpectWhole(world, stream);
  ExpectWhole(world, suspect);
}

TEST(Pool, ARequestThatSucceedsIsNotBlamedForEarlierCrashes) {
  World world(World::SettingsFor(1));
  world.can_resume = false;
  SimRequest whole = Request(1, 50);
  whole.streamed = false;
  const auto request = world.Send(whole);
  // It runs alone, as a suspect, at the third crash.
  for (int crash = 0; crash <= 3; ++crash) {
    ASSERT_TRUE(
        world.RunUntil([&] { return request->resumes == crash && request->reply.size() == 5; }));
    if (crash < 3) world.Inject("d0", Fault::kCrash);
  }
  request->End(absl::OkStatus());  // As after a stop string, before the worker's last report.
  const auto& crashes = Must(world.pool().FindDevice("d0"))->history().crashes();
  EXPECT_EQ(crashes[0].pinned_on(), "");
  EXPECT_EQ(crashes[1].pinned_on(), "");
}

}  // namespace
}  // namespace drover::test
