#include <algorithm>

#include "lib/errors/failure.h"
#include "tests/daemon/pool/requests.h"

namespace drover::test {
namespace {

using absl::Milliseconds;
using absl::Minutes;
using absl::Seconds;
using testing::HasSubstr;

TEST(Pool, AFullQueueRefusesAtOnceAndACancelledRequestNeverStarts) {
  Settings settings = World::SettingsFor(1);
  settings.limits.queue_size = 1;
  World world(settings);
  world.Send(Request(1, 100));
  world.Send(Request(2, 100));
  const auto queued = world.Send(Request(3));
  EXPECT_TRUE(Is(world.Send(Request(4))->status, Reason::kQueueFull));
  world.RunFor(Seconds(1));
  EXPECT_EQ(world.Worker().running_requests(), 2);
  EXPECT_EQ(world.Worker().queued_requests(), 1);
  queued->Cancel();
  ExpectWhole(world, world.Send(Request(5)));
  EXPECT_EQ(queued->device, "");
}

TEST(Pool, AWaitHasALimit) {
  Settings settings = World::SettingsFor(1);
  settings.limits.queue_timeout = Seconds(2);
  World world(settings);
  world.Send(Request(1, 1000));
  world.Send(Request(2, 1000));
  const auto late = world.Send(Request(3));
  Finish(world, late);
  EXPECT_TRUE(Is(late->status, Reason::kQueueTimeout));
}

TEST(Pool, WeighsACachedPrefixAgainstLoad) {
  World world(World::SettingsFor(2));
  world.RunFor(Seconds(1));
  const auto first = world.Send(Request(1, 1000, 200));
  const auto shares_much = world.Send(Request(1, 6, 300));
  Finish(world, shares_much);
  const auto shares_little = world.Send(Request(1, 6, 20));
  Finish(world, shares_little);
  EXPECT_EQ(shares_much->device, first->device);
  EXPECT_NE(shares_little->device, first->device);
}

TEST(Pool, ALongQueueIsServedInOrderAndHoldsUpNoOtherModel) {
  Settings settings = World::SettingsFor(1);
  settings.models.resize(2, settings.models[0]);
  settings.models[1].name = "other";
  World world(settings);
  std::vector<std::shared_ptr<SimRequest>> queued(200);
  std::ranges::generate(queued, [&, id = 0]() mutable { return world.Send(Request(++id)); });
  SimRequest other = Request(999);
  other.model = "other";
  ExpectWhole(world, world.Send(other));
  EXPECT_GT(world.Worker().queued_requests(), 190);
  for (size_t i = 0; i + 4 < queued.size(); ++i) {
    ExpectWhole(world, queued[i]);
    EXPECT_EQ(queued[i + 4]->device, "") << i;
  }
}

TEST(Pool, ALongReplySurvivesAnyNumberOfCrashes) {
  Settings settings = World::SettingsFor(1);
  settings.supervision.quarantine_crashes = 0;
  World world(settings);
  const auto request = world.Send(Request(1, 50));
  for (size_t tokens = 1; tokens <= 20; ++tokens) {
    ASSERT_TRUE(world.RunUntil([&] { return request->reply.size() >= tokens * 2; }));
    world.Inject("d0", Fault::kCrash);
  }
  ExpectWhole(world, request);
  EXPECT_EQ(request->resumes, 20);
}

TEST(Pool, AModelWithoutAFileDoesNotShieldABrokenDevice) {
  Settings settings = World::SettingsFor(1);
  settings.models[0].source = "crashes";
  settings.models.push_back({.name = "not-downloaded", .devices = {"d0"}});
  World world(settings);
  EXPECT_TRUE(
      world.RunUntil([&] { return world.Worker().state() == v1::WORKER_STATE_QUARANTINED; }));
}

TEST(Pool, AStuckWorkerKeepsItsDeviceAndNotItsRequests) {
  World world(World::SettingsFor(2));
  const auto request = world.Send(Request(1, 50));
  world.RunFor(Seconds(1));
  world.Inject("d0", Fault::kUnkillable);
  ExpectWhole(world, request);
  EXPECT_EQ(request->device, "d1");
  ASSERT_TRUE(world.RunUntil([&] { return world.Worker().state() == v1::WORKER_STATE_STUCK; }));
  EXPECT_EQ(world.Worker().restarts(), 0);
  EXPECT_TRUE(world.RunUntil([&] { return world.pool().Workers().healthy(); }));
  EXPECT_THAT(world.violations, testing::IsEmpty());
}

TEST(Pool, AQuarantinedDeviceFailsFastAndIsTriedAgain) {
  World world(World::SettingsFor(1));
  world.broken_devices = {"d0"};
  const auto waiting = world.Send();
  Finish(world, waiting);
  EXPECT_TRUE(Is(waiting->status, Reason::kNoWorker));
  EXPECT_EQ(RetryAfterOf(world.Send()->status), Minutes(2));
  EXPECT_EQ(world.runs.size(), 10);
  world.RunFor(Minutes(5));
  EXPECT_EQ(world.runs.size(), 12);
  world.broken_devices.clear();
  world.RunFor(Minutes(2));
  ExpectWhole(world, world.Send());
}

TEST(Pool, AModelThatCannotLoadLeavesTheOthersAlone) {
  Settings settings = World::SettingsFor(1);
  for (const char* bad : {"crashes", "truncated"}) {
    settings.models.insert(settings.models.begin(),
                           {.name = bad, .source = bad, .devices = {"d0"}});
  }
  World world(settings);
  world.RunFor(Seconds(5));
  const auto request = world.Send(Request(1, 10'000));
  ExpectWhole(world, request);
  EXPECT_EQ(request->resumes, 0);
  EXPECT_THAT(ErrorOf(world.pool().Models()[0].problem), HasSubstr("the file is truncated"));
  EXPECT_THAT(ErrorOf(world.pool().Models()[1].problem), HasSubstr("crashes or hangs the worker"));
  world.RunFor(Minutes(30));
  for (const v1::Crash& crash : world.pool().devices()[0]->history().crashes())
    EXPECT_EQ(crash.pinned_on(), "model crashes");
}

TEST(Pool, AnIdleWorkerThatHangsIsFoundByAProbe) {
  World world(World::SettingsFor(1));
  world.RunFor(Seconds(1));
  world.Inject("d0", Fault::kStall);
  world.RunFor(Minutes(4));
  EXPECT_EQ(world.Worker().restarts(), 0);
  world.RunFor(Minutes(2));
  EXPECT_EQ(world.Worker().restarts(), 1);
}

TEST(Pool, AWorkerThatIsAlwaysOverItsMemoryLimitEndsInQuarantine) {
  Settings settings = World::SettingsFor(1);
  settings.devices[0].memory_limit = 999;
  World world(settings);
  EXPECT_TRUE(
      world.RunUntil([&] { return world.Worker().state() == v1::WORKER_STATE_QUARANTINED; }));
}

TEST(Pool, ADrainThatRunsOutOfTimeMovesItsRequests) {
  World world(World::SettingsFor(2));
  const auto request = world.Send(Request(1, 2000));
  world.RunFor(Seconds(1));
  world.pool().devices()[0]->Disable(/*now=*/false);
  world.RunFor(Seconds(59));
  EXPECT_EQ(request->device, "d0");
  ExpectWhole(world, request);
  EXPECT_EQ(request->device, "d1");
  EXPECT_EQ(world.Worker().state(), v1::WORKER_STATE_DISABLED);
}

TEST(Pool, EnablingADeviceDoesNotCancelTheRestartThatAReloadNeeds) {
  for (const bool drained_first : {false, true}) {
    Settings settings = World::SettingsFor(1);
    World world(settings);
    const auto request = world.Send(Request(1, 100));
    world.RunFor(Seconds(1));
    Supervisor& device = *Must(world.pool().FindDevice("d0"));
    if (drained_first) device.Disable(/*now=*/false);
    settings.devices[0].threads = 7;
    world.pool().Reconfigure(settings);
    world.RunFor(Seconds(1));
    device.Enable();
    ExpectWhole(world, request);
    EXPECT_EQ(request->resumes, 0);
    world.RunFor(Seconds(1));
    EXPECT_EQ(world.runs.back().threads, 7) << drained_first;
  }
}

TEST(Pool, AWholeReplyStartsOverIfItCannotBeResumed) {
  for (const bool file_changes : {false, true}) {
    World world(World::SettingsFor(1));
    world.can_resume = file_changes;
    SimRequest whole = Request(1, 50);
    whole.streamed = false;
    const auto request = world.Send(whole);
    ASSERT_TRUE(world.RunUntil([&] { return request->reply.size() == 9; }));
    if (file_changes) world.fingerprint = "v2";
    world.Inject("d0", Fault::kCrash);
    ExpectWhole(world, request);
    EXPECT_EQ(request->resumes, 1);
  }
}

TEST(Pool, AReplyNeverGoesOnWithAnotherFile) {
  World world(World::SettingsFor(2));
  world.RunFor(Seconds(1));
  const auto on_first = world.Send(Request(1, 100));
  world.RunFor(Milliseconds(500));
  world.fingerprint = "v2";
  world.Inject("d0", Fault::kCrash);
  world.Inject("d1", Fault::kCrash);
  Finish(world, on_first);
  EXPECT_TRUE(Is(on_first->status, Reason::kResumeImpossible));

  world.RunFor(Seconds(1));
  world.fingerprint = "v3";
  world.Inject("d0", Fault::kCrash);
  world.RunFor(Seconds(5));
  EXPECT_EQ(world.pool().devices()[1]->model("m").description()->fingerprint(), "v3");
}

TEST(Pool, RequestsGetTheSizesThatTheWorkersReportsAreCheckedAgainst) {
  World world(World::SettingsFor(1));
  world.width = 9;
  world.RunFor(Seconds(1));
  world.width = 4;
  world.Inject("d0", Fault::kCrash);
  world.RunFor(Seconds(1));
  EXPECT_EQ(world.pool().models().Get("m").description->width(), 4);
}

TEST(Pool, AReloadDoesNotWaitForADownloadThatItAbandons) {
  enum Change { kReplaced, kReplacedByAFailure, kRemoved };
  for (const auto& [change, outcome] : {std::pair(kReplaced, "OK"),
                                        {kReplacedByAFailure, "MODEL_UNAVAILABLE"},
                                        {kRemoved, "MODEL_NOT_FOUND"}}) {
    Settings settings = World::SettingsFor(1);
    World world(settings);
    settings.models.push_back({.name = "late", .source = "downloading", .devices = {"d0"}});
    world.pool().Reconfigure(settings);
    SimRequest late;
    late.model = "late";
    const auto request = world.Send(late);
    world.RunFor(Seconds(1));
    settings.models[1].source = "other";
    if (change == kRemoved) settings.models.pop_back();
    world.pool().Reconfigure(settings);
    world.pool().OnFetchingOnly({"other"});
    world.pool().SetModelFile("other", change == kReplacedByAFailure
                                           ? absl::StatusOr<ModelFile>(absl::NotFoundError("404"))
                                           : ModelFile{"other"});
    Finish(world, request);
    EXPECT_EQ(request->status.ok() ? "OK" : ReasonOf(request->status).name,
              std::string_view(outcome));
  }
}

TEST(Pool, ShutdownLetsRequestsFinishUpToItsDeadline) {
  World world(World::SettingsFor(1));
  const auto quick = world.Send(Request(1, 50));
  const auto endless = world.Send(Request(2, 10'000));
  world.RunFor(Seconds(1));
  world.pool().ShutDown(Seconds(10));
  world.Inject("d0", Fault::kCrash);
  EXPECT_TRUE(Is(world.Send()->status, Reason::kShuttingDown));
  ExpectWhole(world, quick);
  EXPECT_TRUE(world.RunUntil([&] { return world.pool().HasShutDown(); }));
  EXPECT_TRUE(Is(endless->status, Reason::kShuttingDown));
}

}  // namespace
}  // namespace drover::test
