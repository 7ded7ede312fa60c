#include "daemon/supervisor/residency.h"

#include <gmock/gmock.h>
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

PlacedModel Placed(const ModelFile& file, const ModelSettings& settings = {}, bool on_cpu = false) {
  return {{std::make_shared<ModelSettings>(settings), file}, on_cpu};
}

TEST(Residency, ASlotCountsAsTheCellsThatItGets) {
  const PlacedModel model =
      Placed({.weight_bytes = 7, .kv_bytes_per_token = 10}, {.slots = 2, .context = 300});
  EXPECT_EQ(model.Bytes(), 7 + 10 * 2 * 512);
}

TEST(Residency, ModelsShareASixteenthOfTheBudgetForParkingUnlessTheyNameTheirOwn) {
  std::vector<PlacedModel> models = {Placed({.weight_bytes = 200}), Placed({.weight_bytes = 600})};
  EXPECT_EQ(ParkedBytes(models, models[0], 1600), 25);
  EXPECT_EQ(ParkedBytes(models, models[1], 1600), 75);
  // Now only one fits at a time.
  EXPECT_EQ(ParkedBytes(models, models[1], 600), 37);
  EXPECT_EQ(ParkedBytes(models, models[1], uint64_t{1} << 40), 256 << 20);
  models[0] = Placed({.weight_bytes = 200}, {.parked_memory = 2000}, /*on_cpu=*/true);
  EXPECT_EQ(ParkedBytes(models, models[0], 1600), 2000);
  FindOversized(models, 1600);
  EXPECT_THAT(models[0].too_large(), testing::HasSubstr("lower its `parked_memory`"));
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
