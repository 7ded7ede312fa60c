// The models in the store are served without being configured.
#include "tests/e2e/store/fixture.h"

namespace drover::test {
namespace {

using testing::ElementsAre;

using StoredModels = WithStore;

TEST_F(StoredModels, AnEmptyStoreIsHealthyAndARequestStartsNoDownload) {
  Launch("");
  EXPECT_EQ(Http().Get("/health").status, 200);
  for (const char* name : {"", "hf:acme/tiny", "acme/tiny", "tiny"})
    EXPECT_EQ(Answer(name), "MODEL_NOT_FOUND");
  EXPECT_THAT(Run("drover chat -m acme/tiny hi").err, HasSubstr("`drover pull hf:acme/tiny`"));
  EXPECT_THAT(hub.downloads(), testing::IsEmpty());
}

TEST_F(StoredModels, AreListedAfterTheConfiguredOnesAsTheyWillBeOnceLoaded) {
  Put("acme/a/Q8_0", Says({"a"}));
  std::string importing = DeviceConfig();
  for (const auto& [name, kind] : {std::pair("embed", BertKind::kEmbedder),
                                   {"labels", BertKind::kClassifier},
                                   {"rerank", BertKind::kReranker}}) {
    for (const auto& [file, content] : TinyBert(kind))
      dir.Write(absl::StrCat(name, "/", file), content);
    importing += ModelConfig(dir / name);
  }
  Launch(importing);
  Launch(DeviceConfig() + ModelConfig(Says({"z"}).Write(dir / "z.gguf")));
  EXPECT_THAT(ServedNames(), ElementsAre("z", "a:Q8_0", "embed", "labels", "rerank"));
  const auto listed = [&] {
    Json models = Http().Get("/v1/models").json()["data"];
    for (Json& model : models) model.erase("state");
    return models;
  };
  WaitUntil("all headers are read", [&] { return !listed().back()["capabilities"].empty(); });
  const Json before = listed();
  EXPECT_EQ(Must(daemon->client().ListLoadedModels()).models_size(), 1);
  for (const std::string& name : ServedNames()) EXPECT_EQ(Run("drover load " + name).code, 0);
  EXPECT_EQ(listed(), before);
}

TEST_F(StoredModels, ANamelessRequestGoesToTheOnlyConfiguredOneThatCanServeItOrElseAStoredOne) {
  Put("acme/a/Q8_0", Says({"stored"}));
  for (const auto& [file, content] : TinyBert(BertKind::kEmbedder)) dir.Write("e/" + file, content);
  Launch(DeviceConfig() + ModelConfig(dir / "e"));
  EXPECT_EQ(Answer(""), "stored");
  Launch(DeviceConfig() + ModelConfig(Says({"configured"}).Write(dir / "m.gguf")));
  EXPECT_EQ(Answer(""), "configured");
  EXPECT_EQ(Http().Post("/v1/embeddings", {{"input", "a"}}).json()["model"], "e");
  Put("acme/b/Q8_0", Says({"other"}));
  Launch();
  EXPECT_THAT(Run("drover chat hi").err, HasSubstr("must name a model: one of a:Q8_0, b:Q8_0 ["));
}

TEST_F(StoredModels, ANameNeverStandsForTwoModels) {
  Put("one/same/Q8_0", Says({"one"}));
  Put("two/Same/Q8_0", Says({"two"}));
  Put("acme/m/Q8_0", Says({"stored"}));
  Put("acme/pinned/Q8_0", Says({"pinned"}));
  Launch(DeviceConfig() +
         ModelConfig(Says({"mine"}).Write(dir / "m.gguf"), "aliases = ['gpt-4o']") +
         ModelConfig("hf:acme/pinned:Q8_0", "name = 'judge'\ndecide_only = true"));
  EXPECT_THAT(ServedNames(), ElementsAre("m", "judge", "m:Q8_0", "one/same:Q8_0", "two/Same:Q8_0"));
  EXPECT_EQ(Answer("same"), "MODEL_NOT_FOUND");
  EXPECT_EQ(Answer("hf.co/two/same:q8_0"), "two");
  EXPECT_EQ(Answer("m"), "mine");
  EXPECT_EQ(Answer("GPT-4o:latest"), "mine");
  EXPECT_EQ(Answer("m:q8_0"), "stored");
  EXPECT_EQ(Answer("pinned"), "DECISION_ONLY");  // Its name in the store does not evade the config.
}

TEST_F(StoredModels, AConfigCanTurnThemOffAndOnAgain) {
  Put("acme/a/Q8_0", Says({"a"}));
  const std::string config = DeviceConfig() + ModelConfig(Says({"m"}).Write(dir / "m.gguf"));
  Launch("serve_store = false\n" + config);
  EXPECT_THAT(ServedNames(), ElementsAre("m"));
  EXPECT_THAT(Run("drover chat -m a hi").err, HasSubstr("not set to serve the store"));
  EXPECT_THAT(Run("drover list").out, HasSubstr("a:Q8_0"));
  dir.Write("drover.toml",
            "store = 'store'\n[stored_models]\ncontext = 99999\nslots = 2\n" + config);
  Must(daemon->client().Reload());
  EXPECT_EQ(Answer("a"), "a");
  EXPECT_THAT(Run("drover ps").out, testing::ContainsRegex("a:Q8_0 +cpu0 .* 4096 +0/2 +in 10m"));
}

TEST_F(StoredModels, MoveIntoAndOutOfTheConfigWithoutAGap) {
  Launch();
  EXPECT_EQ(Run("drover run acme/tiny hi").out, "four\n");
  const auto reload = [&](const std::string& models) {
    dir.Write("drover.toml", "store = 'store'\n" + DeviceConfig() + models);
    return daemon->client().Reload().status();
  };
  EXPECT_THAT(ErrorOf(reload(ModelConfig("acme/absent"))),
              HasSubstr("earlier settings are restored"));
  Must(reload(ModelConfig("acme/tiny", "stop = ['ur']")));
  EXPECT_THAT(ServedNames(), ElementsAre("tiny"));
  EXPECT_EQ(Answer("tiny"), "fo");
  Must(reload(""));
  EXPECT_EQ(Answer("tiny"), "four");
  EXPECT_EQ(Run("drover rm tiny").code, 0);
}

TEST_F(StoredModels, OneThatIsDamagedOrTooLargeLeavesTheDaemonHealthy) {
  dir.Write("store/hf/acme/damaged/Q8_0/m.gguf", "GGUF, but not really");
  TestModel wide = Babbler();
  wide.width = 512;
  Put("acme/large/Q8_0", wide);
  Put("acme/fine/Q8_0", Says({"fine"}));
  Launch("[stored_models]\ncontext = 64\nslots = 1\n" +
         DeviceConfig("cpu0", "memory_budget = '4MB'"));
  EXPECT_EQ(Answer("damaged"), "MODEL_UNAVAILABLE");
  EXPECT_EQ(Answer("large"), "MODEL_TOO_LARGE");
  EXPECT_EQ(Answer("fine"), "fine");
  EXPECT_EQ(Http().Get("/health").status, 200);
  EXPECT_EQ(Run("drover status").code, 0);
  EXPECT_THAT(Http().Get("/metrics").body, testing::Not(HasSubstr("drover_model_in_service{")));
}

TEST_F(StoredModels, OneThatCrashesTheWorkerIsTriedAgainOnlyForARequest) {
  Put("acme/crashes-on-load/Q8_0", Says({"never"}));
  Launch(absl::StrCat("worker_program = '", kFaultyWorker, "'\n",
                      "[supervision]\nquarantine_crashes = 2\nquarantine_retry = '200ms'\n",
                      DeviceConfig()));
  EXPECT_EQ(Answer("crashes-on-load"), "MODEL_UNAVAILABLE");
  WaitUntil("it may be tried again", [&] {
    return Must(daemon->client().ListModels()).models(0).state() == v1::MODEL_STATE_UNLOADED;
  });
  daemon->WaitUntilHealthy();
  EXPECT_THAT(daemon->Crashes(), testing::SizeIs(2));
  EXPECT_EQ(Answer("crashes-on-load"), "MODEL_UNAVAILABLE");
  EXPECT_THAT(daemon->Crashes(), testing::SizeIs(3));
}

TEST_F(StoredModels, AnotherDaemonSeesAPullAndKeepsWhatItHasLoaded) {
  Launch();
  const TempDir other_dir;
  const Daemon other(other_dir, absl::StrCat("store = '", dir / "store", "'\n", DeviceConfig()));
  ASSERT_EQ(Run("drover pull acme/tiny:Q8_0 && drover pull acme/tiny:Q4_K_M").code, 0);
  WaitUntil("it has both", [&] { return Must(other.client().ListModels()).models_size() == 2; });
  const std::string there = "drover --server " + other.address();
  ASSERT_EQ(Run(there + " chat -m tiny:Q8_0 hi && " + there + " list").code, 0);
  EXPECT_THAT(Run("drover rm tiny:Q8_0").err, HasSubstr("MODEL_IN_USE"));
  EXPECT_EQ(Answer("tiny:Q8_0"), "eight");
  EXPECT_EQ(Run("drover rm tiny:Q4_K_M").code, 0);
}

TEST_F(StoredModels, OneThatTakesTheWorkerOverItsMemoryLimitIsUnloadedInstead) {
  Put("acme/a/Q8_0", Babbler());
  Launch(absl::StrCat("worker_program = '", kFaultyWorker,
                      "'\n[supervision]\nheartbeat_timeout = '2s'\n",
                      DeviceConfig("cpu0", "memory_limit = '600MiB'")));
  EXPECT_THAT(Answer("a", "BLOAT"), testing::Not(HasSubstr("_")));
  WaitUntil("it is unloaded",
            [&] { return Must(daemon->client().ListLoadedModels()).models().empty(); });
  EXPECT_THAT(daemon->Crashes(), testing::IsEmpty());
}

TEST_F(StoredModels, ALongReplyOfOneDoesNotSuspendTheMemoryLimit) {
  Put("acme/a/Q8_0", Babbler());
  Launch(absl::StrCat("worker_program = '", kFaultyWorker,
                      "'\n[supervision]\nheartbeat_timeout = '2s'\ndrain_timeout = '0s'\n",
                      DeviceConfig("cpu0", "memory_limit = '600MiB'")));
  Stream(daemon->client(), Ask("BLOAT SLOW", 1000));
  WaitUntil("the worker is replaced", [&] { return !daemon->Crashes().empty(); });
  EXPECT_EQ(daemon->Crashes()[0].kind(), "memory_limit");
}

TEST_F(StoredModels, LinksToFilesInOneFolderAreSeparateModels) {
  for (const std::string name : {"a", "b"}) {
    std::filesystem::create_directories(dir / ("store/hf/acme/" + name + "/Q8_0"));
    std::filesystem::create_symlink(Says({name}).Write(dir / (name + ".gguf")),
                                    dir / ("store/hf/acme/" + name + "/Q8_0/m.gguf"));
  }
  Launch(DeviceConfig() + ModelConfig(dir / "a.gguf", "name = 'mine'"));
  EXPECT_THAT(ServedNames(), ElementsAre("mine", "b:Q8_0"));
  EXPECT_EQ(Answer("b"), "b");
  EXPECT_EQ(Run("drover rm b").code, 0);
  EXPECT_THAT(Run("drover list").out, HasSubstr("a:Q8_0"));
  EXPECT_TRUE(std::filesystem::exists(dir / "b.gguf"));
}

TEST_F(StoredModels, AHeaderThatCouldNotBeReadIsTriedAgain) {
  std::filesystem::create_symlink(kWorker, dir / "worker");
  Launch("worker_program = 'worker'\n[supervision]\nquarantine_retry = '100ms'\n" + DeviceConfig());
  std::filesystem::rename(dir / "worker", dir / "away");
  Put("acme/a/Q8_0", Says({"a"}));
  WaitUntil("it has failed", [&] { return Answer("a") == "MODEL_UNAVAILABLE"; });
  std::filesystem::rename(dir / "away", dir / "worker");
  WaitUntil("it answers", [&] { return Answer("a") == "a"; });
}

// released/store.tar.xz is a store that commit b799efc wrote, from a mock hub and a local folder.
// released/drover.toml is the config file that it shipped.
TEST_F(StoredModels, AStoreAndAConfigOfTheFirstReleaseOpenUnchanged) {
  const std::string released = SOURCE_DIR "/tests/e2e/store/released/";
  Program unpack({"/bin/tar", "-xf", released + "store.tar.xz", "-C", dir.path()});
  ASSERT_TRUE(unpack.Wait().ok());
  std::map<std::string, std::string> before;
  for (const std::string& file : FilesIn("store")) {
    if (std::filesystem::is_regular_file(dir / ("store/" + file)))
      before[file] = ReadFile(dir / ("store/" + file));
  }
  Launch(ReadFile(released + "drover.toml"));
  EXPECT_THAT(ServedNames(), ElementsAre("SmolLM2-135M-Instruct", "mine", "tiny", "tiny:Q8_0"));
  EXPECT_EQ(Answer("tiny"), "four");
  EXPECT_EQ(Answer("tiny:Q8_0"), "eight");
  for (const char* model : {"", "mine"}) {
    const Json body = {{"model", model}, {"prompt", "a"}, {"max_tokens", 2}};
    EXPECT_EQ(Http().Post("/v1/completions", body).status, 200) << model;
  }
  daemon.reset();
  EXPECT_THAT(hub.downloads(), testing::IsEmpty());
  for (const auto& [file, bytes] : before)
    EXPECT_TRUE(ReadFile(dir / ("store/" + file)) == bytes) << file;
}

}  // namespace
}  // namespace drover::test
