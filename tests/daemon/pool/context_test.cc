#include "daemon/supervisor/context_choice.h"

#include <gmock/gmock.h>
#include "daemon/supervisor/memory_shares.h"
#include "tests/daemon/pool/world.h"

namespace drover::test {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

// With four slots, each 4,096 tokens of context take 1 GiB of KV cache, and 8 MiB of mask.
ModelFile SizedFile(uint64_t weight_gib, uint64_t trained = 131072) {
  ModelFile file{"sized"};
  file.footprint.set_weight_bytes(weight_gib * kGiB);
  file.footprint.set_kv_bytes_per_token(65536);
  file.footprint.set_trained_context(trained);
  return file;
}

PlacedModel Sized(ModelSettings settings, const ModelFile& file = SizedFile(1)) {
  if (settings.name.empty()) settings.name = "m";
  return {{std::make_shared<ModelSettings>(settings), file, false, !settings.on_demand}, false};
}

PlacedModel OnDemand(const char* name, uint64_t weight_gib, bool configured = true) {
  return Sized({.name = name, .on_demand = true, .configured = configured}, SizedFile(weight_gib));
}

Contexts ChooseOn(const std::vector<PlacedModel>& models, uint64_t budget_gib,
                  const Contexts& kept = {}, uint64_t limit_gib = 0) {
  return ChooseContexts({{{models, budget_gib * kGiB, limit_gib * kGiB}}}, kept);
}

int ChooseFor(const PlacedModel& model, uint64_t budget_gib) {
  return ChooseOn({model}, budget_gib).at("m");
}

TEST(ContextChoice, AllSlotsTakeAtMostAQuarterOfTheBudget) {
  EXPECT_EQ(ChooseFor(Sized({}), 100), 16384);
  EXPECT_EQ(ChooseFor(Sized({}), 16), 16384);
  EXPECT_EQ(ChooseFor(Sized({}), 15), 14336);
  EXPECT_EQ(ChooseFor(Sized({}), 8), 8192);
  EXPECT_EQ(ChooseFor(Sized({}), 1), 4096);
  EXPECT_EQ(ChooseFor(Sized({.slots = 2}), 8), 16384);
  EXPECT_EQ(ChooseFor(Sized({.kv_cache = "q8_0"}), 8), 14336);
  EXPECT_THAT(ChooseOn({Sized({})}, 0), testing::IsEmpty());
}

TEST(ContextChoice, NoModelGetsMoreThanItWasTrainedFor) {
  EXPECT_EQ(ChooseFor(Sized({}, SizedFile(1, 5000)), 100), 5000);
  EXPECT_EQ(ChooseFor(Sized({}, SizedFile(1, 512)), 100), 512);
  EXPECT_EQ(ChooseFor(Sized({}, SizedFile(1, 0)), 100), 4096);
  const ModelSettings limited{.context = 2048, .context_is_limit = true};
  EXPECT_EQ(Sized(limited).context(), 2048);
  EXPECT_EQ(Sized(limited, SizedFile(1, 512)).context(), 512);
  EXPECT_TRUE(CheckContext(limited, SizedFile(1, 512).footprint).ok());
  EXPECT_FALSE(CheckContext({.context = 2048}, SizedFile(1, 512).footprint).ok());
}

TEST(ContextChoice, EncodersAndModelsWithAContextOrMemorySettingDoNotGrow) {
  EXPECT_EQ(ChooseFor(Sized({.pooling = "last"}), 100), 4096);
  EXPECT_EQ(ChooseFor(Sized({.memory = kGiB}), 100), 4096);
  EXPECT_EQ(ChooseFor(Sized({.context = 100}), 100), 100);
  EXPECT_EQ(ChooseFor(Sized({.context = 32768}), 1), 32768);
}

TEST(ContextChoice, TheEstimateHasTheChosenContextAndTheTypeOfCache) {
  PlacedModel model = Sized({.kv_cache = "q8_0"});
  EXPECT_EQ(model.context(), 0);
  model.SetContext(16384);
  EXPECT_EQ(model.context(), 16384);
  EXPECT_EQ(model.Bytes(), kGiB + 4 * kGiB / 32 * 17 + (32 << 20));
}

TEST(ContextChoice, ModelsThatFitWithTheLeastContextsStillFit) {
  const PlacedModel pinned = Sized({}, SizedFile(6));
  EXPECT_EQ(ChooseOn({pinned, Sized({.name = "b"}, SizedFile(6))}, 16),
            (Contexts{{"m", 6144}, {"b", 8192}}));
  // These can stay loaded together, and those cannot.
  EXPECT_EQ(ChooseOn({OnDemand("a", 6), OnDemand("b", 6)}, 16),
            (Contexts{{"a", 6144}, {"b", 8192}}));
  EXPECT_EQ(ChooseOn({OnDemand("a", 8), OnDemand("b", 13)}, 16),
            (Contexts{{"a", 16384}, {"b", 10240}}));
  EXPECT_EQ(ChooseOn({pinned, OnDemand("a", 7), OnDemand("b", 7)}, 16, {{"m", 16384}}),
            (Contexts{{"m", 4096}, {"a", 6144}, {"b", 6144}}));
  EXPECT_EQ(ChooseOn({pinned, OnDemand("never fits", 20)}, 16).at("m"), 16384);
}

TEST(ContextChoice, TheEstimatesStayWithinHalfOfAMemoryLimit) {
  EXPECT_EQ(ChooseOn({Sized({})}, 100, {}, 16).at("m"), 8192);
  EXPECT_EQ(ChooseOn({OnDemand("a", 4), OnDemand("b", 4)}, 100, {}, 16),
            (Contexts{{"a", 4096}, {"b", 4096}}));
}

TEST(ContextChoice, AModelFromTheStoreGetsOnlyWhatIsLeft) {
  EXPECT_EQ(ChooseOn({OnDemand("s", 4, false), Sized({}, SizedFile(6))}, 16),
            (Contexts{{"m", 16384}, {"s", 6144}}));
}

TEST(ContextChoice, AModelFromTheStoreTakesOnlyTheRamThatOtherDevicesCanSpare) {
  const auto other_budget = [](uint64_t stored_gib) {
    const std::vector<PlacedModel> first = {OnDemand("s", stored_gib, false)};
    const std::vector<PlacedModel> second = {OnDemand("a", 3), OnDemand("b", 3)};
    return DivideRam({{{first}, {second}}}, 20 * kGiB)[1] / kGiB;
  };
  EXPECT_EQ(other_budget(1), 12);
  EXPECT_EQ(other_budget(10), 8);
  EXPECT_EQ(other_budget(12), 12);  // It would leave too little, and so gets nothing.
}

class ChosenContexts : public testing::Test {
 protected:
  // The model "m" on a device with each of these sizes of memory.
  void Start(const std::vector<uint64_t>& memory_gib, const char* backend = "GPU") {
    settings_ = World::SettingsFor(static_cast<int>(memory_gib.size()));
    for (DeviceSettings& device : settings_.devices) device.backend = backend;
    world_ = std::make_unique<World>(settings_);
    for (size_t i = 0; i < memory_gib.size(); ++i)
      world_->device_memory[settings_.devices[i].name] = memory_gib[i] * kGiB;
    settings_.models[0].source = "sized";
    settings_.models[0].slots = 4;
    Apply("sized", 1);
  }

  void Apply(const std::string& source, uint64_t weight_gib) {
    ModelFile file = SizedFile(weight_gib);
    file.path = source;
    world_->pool().Reconfigure(settings_);
    world_->pool().SetModelFile(source, file);
    world_->RunFor(absl::Seconds(1));
  }

  void Add(const std::string& name, uint64_t weight_gib) {
    settings_.models.push_back({.name = name, .source = "sized " + name, .devices = {"d0"}});
    Apply("sized " + name, weight_gib);
  }

  // The context of each load of "m".
  std::vector<int> Loads() const {
    std::vector<int> contexts;
    for (const v1::Event& event : world_->events) {
      if (event.kind() == v1::EVENT_KIND_MODEL_READY && event.model() == "m")
        contexts.push_back(std::stoi(event.message().substr(event.message().find(" of ") + 4)));
    }
    return contexts;
  }

  Settings settings_;
  std::unique_ptr<World> world_;
};

TEST_F(ChosenContexts, AReplyResumesOnADeviceWithAnotherBudget) {
  Start({100, 10});
  const auto request = world_->Send();
  ASSERT_TRUE(world_->RunUntil([&] { return request->reply.size() == 2; }));
  world_->Inject(request->device, Fault::kCrash);
  world_->RunFor(absl::Seconds(5));
  EXPECT_EQ(request->reply, request->Expected());
  EXPECT_THAT(Loads(), testing::ElementsAre(8192, 8192, 8192));
}

TEST_F(ChosenContexts, DevicesThatShareRamEachHaveAPartOfIt) {
  Start({20, 20}, "CPU");
  EXPECT_THAT(Loads(), testing::ElementsAre(8192, 8192));
}

TEST_F(ChosenContexts, AContextOutlastsANewBudgetAnotherModelAndARestart) {
  Start({20});
  settings_.devices[0].memory_budget = 10 * kGiB;
  Add("small", 1);
  world_->Inject("d0", Fault::kCrash);
  world_->RunFor(absl::Seconds(5));
  EXPECT_THAT(Loads(), testing::ElementsAre(16384, 16384));
  EXPECT_TRUE(world_->pool().Workers().healthy());
}

TEST_F(ChosenContexts, AContextIsLoweredOnlyForAModelThatCannotFitOtherwise) {
  Start({20});
  SimRequest long_reply;
  long_reply.length = 50;
  const auto request = world_->Send(long_reply);
  Add("large", 14);
  world_->RunFor(absl::Seconds(5));
  EXPECT_EQ(request->reply, request->Expected());
  EXPECT_THAT(Loads(), testing::ElementsAre(16384, testing::Le(6144)));
  EXPECT_EQ(world_->pool().Models()[0].description->context(), Loads().back());
  EXPECT_TRUE(world_->pool().Workers().healthy());
  EXPECT_THAT(world_->violations, testing::IsEmpty());
}

TEST_F(ChosenContexts, AReloadThatIsUndoneRestoresTheContext) {
  Start({20});
  Settings next = settings_;
  next.models.push_back({.name = "large",
                         .source = "large",
                         .devices = {"d0"},
                         .context = 200'000,
                         .memory = 15 * kGiB});
  absl::Status outcome;
  world_->pool().Reload(next, {{"large", SizedFile(14)}},
                        [&](const absl::Status& status, const Settings&) { outcome = status; });
  world_->RunFor(absl::Seconds(5));
  EXPECT_THAT(outcome.message(), testing::HasSubstr("restored"));
  EXPECT_EQ(world_->pool().Models()[0].context, 16384);
}

TEST(ContextChoice, PinningAStoredModelDoesNotLowerOneThatIsLoaded) {
  std::vector<PlacedModel> models = {Sized({.name = "new", .configured = false}, SizedFile(7)),
                                     Sized({.name = "old", .configured = false}, SizedFile(7))};
  models[1].OnLoadSent(absl::UnixEpoch());
  const Contexts contexts = ChooseOn(models, 20, {{"old", 16384}});
  EXPECT_EQ(contexts.at("old"), 16384);
  EXPECT_LT(contexts.at("new"), 16384);
}

TEST_F(ChosenContexts, AModelsOwnContextAboveItsTrainedOneIsAnError) {
  Start({1000});
  settings_.models[0].context = 200'000;
  Apply("sized", 1);
  EXPECT_THAT(world_->pool().Models()[0].problem.message(),
              testing::HasSubstr("more than the 131072 tokens"));
}

}  // namespace
}  // namespace drover::test
