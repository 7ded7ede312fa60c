#include "daemon/supervisor/residency.h"

#include <gmock/gmock.h>
#include "daemon/supervisor/memory_shares.h"
#include "tests/daemon/pool/world.h"

namespace drover::test {
namespace {

// Room for `fit` of the models a, b and c, which are loaded on demand.
Settings Crowded(int fit) {
  Settings settings = World::SettingsFor(1);
  settings.devices[0].memory_budget = 100 * fit;
  ModelSettings model = settings.models[0];
  settings.models.clear();
  model.on_demand = true;
  model.memory = 100;
  for (const char* name : {"a", "b", "c"}) settings.models.emplace_back(model).name = name;
  return settings;
}

std::shared_ptr<SimRequest> SendTo(World& world, const std::string& model) {
  SimRequest request;
  request.model = model;
  return world.Send(request);
}

std::string Moves(const World& world) {
  std::string moves;
  for (const v1::Event& event : world.events) {
    if (event.kind() == v1::EVENT_KIND_MODEL_READY) moves += "+" + event.model();
    if (event.kind() == v1::EVENT_KIND_MODEL_UNLOADED) moves += "-" + event.model();
  }
  return moves;
}

TEST(Residency, TheLeastRecentlyUsedIdleModelMakesRoom) {
  World world(Crowded(2));
  for (const char* model : {"a", "b", "a", "c"}) {
    const auto request = SendTo(world, model);
    ASSERT_TRUE(world.RunUntil([&] { return request->ends > 0; }));
    EXPECT_EQ(request->reply, request->Expected());
  }
  EXPECT_EQ(Moves(world), "+a+b-b+c");
  world.RunFor(absl::Minutes(11));
  EXPECT_EQ(Moves(world), "+a+b-b+c-a-c");
}

TEST(Residency, AKeepAliveOfZeroUnloadsOnceEvenIfTheNextRequestComesAtOnce) {
  World world(Crowded(2));
  for (int i = 0; i < 4; ++i) {
    const auto request = SendTo(world, "a");
    if (i == 0) world.pool().KeepAlive("a", absl::ZeroDuration());
    ASSERT_TRUE(world.RunUntil([&] { return request->ends > 0; }));
  }
  EXPECT_EQ(Moves(world), "+a-a+a");
}

// A model that needs `bytes`.
PlacedModel Placed(uint64_t bytes, ModelSettings settings = {}, bool on_cpu = false) {
  if (!settings.parked_memory) settings.memory = bytes;
  ModelFile file{settings.source};
  file.footprint.set_weight_bytes(bytes);
  return {{std::make_shared<ModelSettings>(settings), file, false, !settings.on_demand}, on_cpu};
}

TEST(Residency, TheEstimateHasTheCellsOfEachSlotAndTheComputeBuffers) {
  ModelFile file;
  file.footprint.set_weight_bytes(7);
  file.footprint.set_kv_bytes_per_token(10);
  file.footprint.set_state_bytes_per_slot(3);
  file.footprint.set_activation_bytes_per_token(100);
  file.footprint.set_logit_bytes_per_token(1000);
  const auto settings = std::make_shared<ModelSettings>(ModelSettings{.slots = 2, .context = 300});
  const int without_logits = 7 + 2 * (10 * 512 + 3) + 512 * (100 + 4 * 512);
  EXPECT_EQ(PlacedModel({settings, file}, /*on_cpu=*/false).Bytes(), without_logits + 512 * 1000);
  EXPECT_EQ(PlacedModel({settings, file}, /*on_cpu=*/true).Bytes(), without_logits + 68 * 1000);
}

TEST(Residency, DevicesDivideTheirRamByNeedAndCountASharedFileOnce) {
  const auto divide = [](const std::vector<std::vector<PlacedModel>>& devices,
                         uint64_t own_budget = 0) {
    std::vector<RamUser> users(devices.begin(), devices.end());
    users[0].own_budget = own_budget;
    return DivideRam(users, 1000);
  };
  const auto model = [](const char* source, uint64_t bytes, bool on_demand = false) {
    return Placed(bytes, {.source = source, .on_demand = on_demand}, /*on_cpu=*/true);
  };
  EXPECT_THAT(divide({{model("a", 100)}, {model("b", 700)}}), testing::ElementsAre(200, 800));
  EXPECT_THAT(divide({{model("a", 600)}, {model("b", 600)}}), testing::ElementsAre(800, 200));
  EXPECT_THAT(divide({{model("a", 600)}, {model("a", 600)}}), testing::ElementsAre(800, 800));
  EXPECT_THAT(divide({{model("a", 500, true), model("b", 400, true)}, {model("c", 300)}}),
              testing::ElementsAre(600, 400));
  EXPECT_THAT(divide({{model("a", 100)}, {model("b", 300)}}, 150), testing::ElementsAre(150, 900));
}

TEST(Residency, ModelsShareASixteenthOfTheBudgetForParkingUnlessTheyNameTheirOwn) {
  std::vector<PlacedModel> models = {Placed(200), Placed(600)};
  EXPECT_EQ(SpareBytes(models, models[0], 1600), 25);
  EXPECT_EQ(SpareBytes(models, models[1], 1600), 75);
  // Now only one fits at a time.
  EXPECT_EQ(SpareBytes(models, models[1], 600), 37);
  EXPECT_EQ(SpareBytes(models, models[1], uint64_t{1} << 40), 256 << 20);
  models[0] = Placed(200, {.parked_memory = 2000}, /*on_cpu=*/true);
  EXPECT_EQ(SpareBytes(models, models[0], 1600), 2000);
  FindOversized(models, 1600);
  EXPECT_THAT(models[0].too_large(), testing::HasSubstr("lower its `parked_memory`"));
}

TEST(Residency, AStoredModelTakesNoParkingFromAConfiguredOneAndHeedsTheMemoryLimit) {
  std::vector<PlacedModel> models = {Placed(200),
                                     Placed(600, {.on_demand = true, .configured = false})};
  EXPECT_EQ(SpareBytes(models, models[0], 1600), 100);
  FindOversized(models, 1600, /*memory_limit=*/700);
  EXPECT_EQ(models[1].too_large(), "");
  FindOversized(models, 1600, /*memory_limit=*/150);
  EXPECT_EQ(models[0].too_large(), "");
  EXPECT_THAT(models[1].too_large(), testing::HasSubstr("memory_limit is 150"));
}

TEST(Residency, BusyModelsTakeTurnsAndNeitherThrashNorStarve) {
  World world(Crowded(1));
  std::map<std::string, std::shared_ptr<SimRequest>> open;
  std::map<std::string, int> served;
  while (world.Now() < absl::UnixEpoch() + absl::Seconds(100)) {
    for (const char* model : {"a", "b", "c"}) {
      if (open[model] && open[model]->ends == 0) continue;
      if (open[model]) served[model] += open[model]->status.ok() ? 1 : -1000;
      open[model] = SendTo(world, model);
    }
    world.RunFor(absl::Milliseconds(50));
  }
  EXPECT_THAT(Moves(world), testing::StartsWith("+a-a+b-b+c-c+a-a+b"));
  EXPECT_LE(std::ranges::count(Moves(world), '+'), 10);
  for (const char* model : {"a", "b", "c"}) EXPECT_GT(served[model], 20);
  EXPECT_THAT(world.violations, testing::IsEmpty());
}

TEST(Reconfiguring, DropsNoRequestWhateverChangesWhen) {
#ifdef DROVER_SANITIZED
  constexpr uint64_t kSeeds = 30;
#else
  constexpr uint64_t kSeeds = 300;
#endif
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    std::minstd_rand random(seed);
    Settings settings = World::SettingsFor(2);
    World world(settings, seed);
    std::vector<std::shared_ptr<SimRequest>> requests;
    for (int step = 0; step < 40; ++step) {
      requests.push_back(SendTo(world, settings.models[0].name));
      if (random() % 3 == 0) {
        settings = World::SettingsFor(3);
        settings.supervision.quarantine_crashes = 0;
        settings.devices.erase(settings.devices.begin() + static_cast<int>(random() % 3));
        settings.devices[0].threads = static_cast<int>(random() % 2);
        ModelSettings& model = settings.models[0];
        model.devices = {settings.devices[0].name, settings.devices[1].name};
        model.name = random() % 4 == 0 ? "other" : "m";
        model.slots = static_cast<int>(1 + random() % 2);
        model.on_demand = random() % 2 == 0;
        world.pool().Reconfigure(settings);
        world.After(absl::Milliseconds(random() % 200), [&world, source = model.source] {
          world.pool().SetModelFile(source, ModelFile{source});
        });
      }
      if (step == 30) world.Inject(settings.devices[0].name, Fault::kCrash);
      world.RunFor(absl::Milliseconds(random() % 100));
    }
    for (const auto& request : requests) {
      ASSERT_TRUE(world.RunUntil([&] { return request->ends > 0; }));
      ASSERT_TRUE(request->status.ok()) << request->status;
      ASSERT_EQ(request->reply, request->Expected());
    }
    ASSERT_TRUE(world.RunUntil([&] {
      return world.pool().Workers().workers_size() == 2 && world.pool().Workers().healthy();
    }));
    ASSERT_THAT(world.violations, testing::IsEmpty());
  }
}

}  // namespace

}  // namespace drover::test
