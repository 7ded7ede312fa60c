// Reloads that fail after they were applied, in the simulated world.
#include "tests/daemon/pool/requests.h"

namespace drover::test {
namespace {

ModelFile FileWith(const std::string& path, const std::string& digest) {
  ModelFile file{path};
  file.footprint.set_digest(digest);
  return file;
}

class Rollouts : public testing::Test {
 protected:
  Rollouts() { world.RunFor(absl::Seconds(1)); }

  // Runs until the reload has settled, with a request and a health check every 50 ms.
  absl::Status Reload(const Settings& settings, const SourceFiles& files = {}) {
    std::optional<absl::Status> outcome;
    world.pool().Reload(settings, files,
                        [&](const absl::Status& status, const Settings&) { outcome = status; });
    std::vector<std::shared_ptr<SimRequest>> requests;
    for (int step = 0; step < 100; ++step) {
      requests.push_back(world.Send(Request(step, 1)));
      world.RunFor(absl::Milliseconds(50));
      const std::vector<ModelStatus> models = world.pool().Models();
      EXPECT_EQ(FindUnhealthy(models), nullptr) << step;
    }
    for (const auto& request : requests) ExpectWhole(world, request);
    return outcome.value_or(absl::UnknownError("it has not settled"));
  }

  const Settings good = World::SettingsFor(1);
  World world{good};
};

TEST_F(Rollouts, EachKindOfFailureRestoresTheLastSettingsThatWorked) {
  Settings proven = good;
  proven.models[0].slots = 3;
  Must(Reload(proven));
  world.failing_threads = 7;
  std::vector<Settings> bad(6, proven);
  bad[0].models[0].slots = 101;  // The load fails.
  bad[1].models[0].source = "crashes";
  bad[2].devices[0].threads = 7;
  bad[3].models.push_back({.name = "new", .source = "truncated", .devices = {"d0"}});
  bad[4].models[0] = {.name = "m", .source = "good", .devices = {"d0"}, .memory = 9};
  bad[4].devices[0].memory_budget = 8;
  bad[5].models[0].source = "download";
  for (const Settings& settings : bad) {
    SCOPED_TRACE(&settings - bad.data());
    world.After(absl::Seconds(1),
                [&] { world.pool().SetModelFile("download", absl::NotFoundError("404")); });
    EXPECT_THAT(ErrorOf(Reload(settings, {{"crashes", ModelFile{"crashes"}},
                                          {"truncated", ModelFile{"truncated"}}})),
                testing::EndsWith("the earlier settings are restored"));
    EXPECT_TRUE(world.pool().Workers().healthy());
    ASSERT_EQ(world.Worker().models_size(), 1);
    EXPECT_EQ(world.Worker().models(0).slots(), 3);
  }
  EXPECT_THAT(world.violations, testing::IsEmpty());
}

TEST_F(Rollouts, AModelThatIsStillDownloadingFailsNoHealthCheck) {
  Settings next = good;
  next.models.push_back({.name = "new", .source = "download", .devices = {"d0"}});
  EXPECT_EQ(ErrorOf(Reload(next)), "it has not settled");
  EXPECT_FALSE(world.pool().Models()[1].InService());
  Must(Reload(next, {{"download", ModelFile{"download"}}}));
}

TEST_F(Rollouts, ARemovedModelServesWhileItsSuccessorDownloads) {
  Settings next = good;
  next.models[0] = {.name = "new", .source = "download", .devices = {"d0"}};
  EXPECT_EQ(ErrorOf(Reload(next, {{"download", std::nullopt}})), "it has not settled");
  world.After(absl::Seconds(1),
              [&] { world.pool().SetModelFile("download", absl::NotFoundError("404")); });
  EXPECT_THAT(ErrorOf(Reload(next, {{"download", std::nullopt}})), testing::HasSubstr("404"));
  EXPECT_EQ(std::ranges::count(world.events, v1::EVENT_KIND_MODEL_UNLOADED, &v1::Event::kind), 0);
}

TEST_F(Rollouts, AFileThatWasReplacedAtItsOwnPathIsNotSaidToBeRestored) {
  world.broken_devices = {"d0"};
  world.Inject("d0", Fault::kCrash);
  absl::Status outcome;
  world.pool().Reload(good, {{"good", FileWith("good", "other")}},
                      [&](const absl::Status& status, const Settings&) { outcome = status; });
  ASSERT_TRUE(world.RunUntil([&] { return !outcome.ok(); }));
  EXPECT_THAT(outcome.message(), testing::HasSubstr("keeps its new file"));
  world.RunFor(absl::Seconds(10));  // Going back fails too.
  EXPECT_FALSE(world.pool().Models()[0].InService());
}

TEST_F(Rollouts, AGoodReplacedFileStaysInServiceWhenBadSettingsAreUndone) {
  Settings next = good;
  next.models[0].slots = 101;
  world.fingerprint = "v2";
  EXPECT_THAT(ErrorOf(Reload(next, {{"good", FileWith("good", "v2")}})),
              testing::HasSubstr("keeps its new file"));
  EXPECT_EQ(world.pool().models().Get("m").description->fingerprint(), "v2");
}

TEST_F(Rollouts, AWorkerMayRestartWithTheNewFileBeforeTheSwitch) {
  Must(Reload(good, {{"good", FileWith("good", "v1")}}));
  SimRequest whole = Request(1, 500);
  whole.streamed = false;
  const auto request = world.Send(whole);
  ASSERT_TRUE(world.RunUntil([&] { return !request->reply.empty(); }));
  world.fingerprint = "v2";
  std::optional<absl::Status> outcome;
  world.pool().Reload(good, {{"good", FileWith("good", "v2")}},
                      [&](const absl::Status& status, const Settings&) { outcome = status; });
  world.Inject("d0", Fault::kCrash);
  ASSERT_TRUE(world.RunUntil([&] { return outcome.has_value(); }));
  EXPECT_EQ(outcome, absl::OkStatus());
  ExpectWhole(world, request);
  ExpectWhole(world, world.Send(Request(2, 6)));
}

TEST_F(Rollouts, AFileThatIsPutBackReplacesTheOneThatARestartLoaded) {
  const SourceFiles first = {{"good", FileWith("good", "v1")}};
  const auto served = [&] { return world.pool().models().Get("m").description->fingerprint(); };
  Must(Reload(good, first));
  world.fingerprint = "v2";
  world.Inject("d0", Fault::kCrash);
  ASSERT_TRUE(world.RunUntil([&] { return served() == "v2"; }));
  world.fingerprint = "v1";
  Must(Reload(good, first));
  EXPECT_EQ(served(), "v1");
}

TEST_F(Rollouts, AReloadTakesUpTheSizeOfAFileThatARestartLoaded) {
  Must(Reload(good, {{"good", FileWith("good", "v1")}}));
  const ModelRegistry::Model& model = world.pool().models().Get("m");
  world.fingerprint = "v2";
  world.Inject("d0", Fault::kCrash);
  ASSERT_TRUE(world.RunUntil([&] { return model.description->fingerprint() == "v2"; }));
  ModelFile larger = FileWith("good", "v2");
  larger.footprint.set_weight_bytes(7);
  Must(Reload(good, {{"good", larger}}));
  EXPECT_EQ(model.current.file.value_or(ModelFile()).footprint.weight_bytes(), 7);
}

TEST_F(Rollouts, AModelThatCannotGoBackLeavesTheOthersInService) {
  Settings proven = good;
  proven.models[0].source = "large";
  proven.models.push_back({.name = "a", .source = "good", .devices = {"d0"}});
  Must(Reload(proven, {{"large", ModelFile{"large"}}, {"good", FileWith("good", "v1")}}));
  Settings next = proven;
  next.models[0].slots = 3;
  world.damaged_files = {"good"};
  world.pool().Reload(next, {{"good", FileWith("good", "v2")}},
                      [](const absl::Status&, const Settings&) {});
  for (int step = 0; step < 200; ++step) {
    world.RunFor(absl::Milliseconds(50));
    ASSERT_TRUE(world.pool().Models()[0].InService()) << step;
  }
  EXPECT_FALSE(world.pool().Models()[1].InService());
}

TEST_F(Rollouts, ASwapDoesNotWaitForTheDownloadOfAModelThatNeverWorked) {
  Settings next = good;
  next.models.push_back({.name = "slow", .source = "download", .devices = {"d0"}});
  world.pool().Reconfigure(next);
  next.models[0] = {.name = "new", .source = "large", .devices = {"d0"}};
  std::optional<absl::Status> outcome;
  world.pool().Reload(next, {{"download", std::nullopt}, {"large", std::nullopt}},
                      [&](const absl::Status& status, const Settings&) { outcome = status; });
  world.pool().SetModelFile("large", ModelFile{"large"});
  ASSERT_TRUE(world.RunUntil([&] { return outcome.has_value(); }));
  EXPECT_EQ(outcome, absl::OkStatus());
}

TEST_F(Rollouts, ASwapDownloadsTheCorrectedSourceOfAFailingModel) {
  Settings next = good;
  next.models.push_back({.name = "typo", .source = "download", .devices = {"d0"}});
  world.pool().Reconfigure(next);
  world.pool().SetModelFile("download", absl::NotFoundError("404"));
  next.models[0] = {.name = "new", .source = "large", .devices = {"d0"}};
  next.models[1].source = "fixed";
  world.pool().Reload(next, {{"fixed", std::nullopt}, {"large", std::nullopt}}, nullptr);
  EXPECT_THAT(world.pool().models().Awaited(), testing::ElementsAre("fixed", "large"));
}

TEST_F(Rollouts, AKillInTheMiddleDoesNotUndoAGoodOne) {
  Settings next = good;
  next.models[0].source = "large";
  world.After(absl::Milliseconds(500), [&] { world.Inject("d0", Fault::kKillFromOutside); });
  Must(Reload(next, {{"large", ModelFile{"large"}}}));
  EXPECT_EQ(world.Worker().restarts(), 1);
}

}  // namespace
}  // namespace drover::test
