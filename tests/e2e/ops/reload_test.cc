// Tests reloading the config, and loading and unloading models.
#include "absl/strings/str_split.h"
#include "lib/process/proc.h"
#include "tests/e2e/fixtures.h"
#include "tests/support/fake_hub.h"

namespace drover::test {
namespace {

class Reloading : public Served {
 protected:
  std::string Answer(const std::string& model) {
    v1::StreamChatRequest request = Ask("hi");
    request.set_model(model);
    const Streamed reply = Stream(client(), request);
    return reply.status.ok() ? reply.text : ReasonName(reply.status);
  }

  std::string Saying(const std::string& name, const std::string& word,
                     const std::string& keys = "") {
    const std::string file = dir / (word + ".gguf");
    if (!std::filesystem::exists(file)) Says({word}).Write(file);
    return ModelConfig(file, absl::StrCat("name = '", name, "'\n", keys));
  }

  v1::ModelState StateOf(int index) { return Must(client().ListModels()).models(index).state(); }

  std::string Cli(std::vector<std::string> words) {
    words.insert(words.begin(), {kDrover, "--server", daemon().address()});
    Program program(words);
    const int code = program.Wait().code;
    return absl::StrCat(code, " ", program.out(), program.err());
  }
};

TEST_F(Reloading, ModelsComeChangeAndGoWithoutTouchingTheWorker) {
  Launch(DeviceConfig() + Saying("a", "one") + Saying("b", "two"));
  daemon().WaitUntilHealthy();
  const int pid = daemon().Worker().pid();
  Rewrite(DeviceConfig() + Saying("a", "one", "stop = ['e']") + Saying("c", "three"));
  kill(daemon().program().pid(), SIGHUP);
  WaitUntil("it has reloaded", [&] { return Answer("c") == "three"; });
  EXPECT_EQ(Answer("a") + Answer("b"), "onMODEL_NOT_FOUND");
  Rewrite("[limits]\nrequest_size = '1MiB'\n" + DeviceConfig() + Saying("a", "four") +
          Saying("b", "two"));
  EXPECT_EQ(Cli({"reload"}),
            "0 reloaded\ndrover: these change only with a restart: request_size\n");
  WaitUntil("it has changed", [&] { return Answer("a") == "four"; });
  EXPECT_EQ(Answer("b"), "two");
  EXPECT_EQ(daemon().Worker().pid(), pid);
}

TEST_F(Reloading, ABadFileIsRefusedAndTheOldSettingsStay) {
  Serve(Says({"old"}));
  Rewrite("slotz = 1\n");
  EXPECT_THAT(Cli({"reload"}),
              testing::AllOf(testing::StartsWith("1 "), HasSubstr("drover.toml:2: unknown key")));
  Program check({kDroverd, "--check", "--config", dir / "drover.toml"});
  EXPECT_EQ(check.Wait().code, 78);
  EXPECT_EQ(Answer("m"), "old");
}

TEST_F(Reloading, WhatCanBeKnownBeforehandIsRefusedByACheckAndByAReload) {
  Serve(Says({"old"}));
  dir.Write("bad.jinja", "{% if %}");
  dir.Write("worse.jinja", "{{ bos_token + messages | nosuchfilter }}");
  std::string unknown = ReadFile(dir / "m.gguf");
  unknown.replace(unknown.find("llama"), 5, "llamb");
  for (const auto& [config, error] : std::vector<std::pair<std::string, std::string>>{
           {DeviceConfig() + ModelConfig(dir / "missing.gguf", "name = 'm'"),
            "missing.gguf does not exist"},
           {DeviceConfig() + ModelConfig(dir.Write("new.gguf", unknown), "name = 'm'"),
            "unknown model architecture"},
           {DeviceConfig() + ModelConfig(dir / "m.gguf", "chat_template = 'bad.jinja'"),
            "chat_template does not work"},
           {DeviceConfig() + ModelConfig(dir / "m.gguf", "chat_template = 'worse.jinja'"),
            "nosuchfilter"},
           {DeviceConfig("cpu0", "cpus = '1000'") + ModelConfig(dir / "m.gguf"), "do not exist"},
           {DeviceConfig() + ModelConfig(dir / "m.gguf", "context = 8192"),
            "more than the 4096 tokens"},
           {DeviceConfig("cpu0", "memory_budget = '1MB'") + ModelConfig(dir / "m.gguf"),
            "memory_budget is 1.0 MB"},
           {DeviceConfig() + ModelConfig(dir / "m.gguf") +
                Saying("huge", "two", "memory = '90000GB'"),
            "model \"huge\": on device cpu0, it needs"}}) {
    Rewrite(config);
    EXPECT_THAT(ErrorOf(client().Reload()), HasSubstr(error));
    Program check({kDroverd, "--check", "--config", dir / "drover.toml"});
    EXPECT_EQ(check.Wait().code, 78);
    EXPECT_THAT(check.err(), HasSubstr(error));
  }
  EXPECT_EQ(Answer("m"), "old");
  EXPECT_THAT(daemon().program().err(), testing::Not(HasSubstr("unloaded")));
}

TEST_F(Reloading, WhatFailsOnlyLaterIsUndoneAndNeverFailsAHealthCheck) {
  Serve(Says({"old"}));
  Rewrite(DeviceConfig("cpu0", "backend = 'Vulkan9'") + Saying("m", "new"));
  auto reload = std::async(std::launch::async, [&] { return client().Reload(); });
  HttpClient http = Http();
  while (reload.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready)
    ASSERT_EQ(http.Get("/health").status, 200);
  EXPECT_THAT(ErrorOf(reload.get()), testing::AllOf(HasSubstr("no device named Vulkan9"),
                                                    HasSubstr("settings are restored")));
  EXPECT_EQ(Answer("m"), "old");
}

TEST_F(Reloading, AReplacedFileIsTakenUpThoughItsSizeAndTimeAreTheSame) {
  Serve(Says({"one"}));
  const std::string next = Says({"two"}).Write(dir / "next.gguf");
  std::filesystem::last_write_time(next, std::filesystem::last_write_time(dir / "m.gguf"));
  std::filesystem::rename(next, dir / "m.gguf");
  EXPECT_EQ(Answer("m"), "one");
  EXPECT_FALSE(Must(client().Reload()).pending());
  EXPECT_EQ(Answer("m"), "two");
  std::filesystem::rename(Says({"two"}).Write(dir / "same.gguf"), dir / "m.gguf");
  Must(client().Reload());
  EXPECT_EQ(daemon().Worker().restarts(), 0);
  const auto count = [&](const char* word) {
    return std::vector<std::string>(absl::StrSplit(daemon().program().err(), word)).size() - 1;
  };
  WaitUntil("both are logged", [&] { return count("info reloaded") == 2; });
  EXPECT_EQ(count("unloaded"), 1) << "the same bytes need no load";
}

TEST_F(Reloading, KeysThatAFailedReloadBroughtCannotBeTakenAway) {
  Serve(Says({"old"}));
  dir.Write("keys", "admin root-0123456789abcdef\n");
  Rewrite("keys_file = 'keys'\n" + DeviceConfig("cpu0", "backend = 'Vulkan9'") +
          ModelConfig(dir / "m.gguf"));
  EXPECT_EQ(ReasonName(client().Reload()), "BAD_SETTINGS");
  Rewrite(DeviceConfig() + ModelConfig(dir / "m.gguf"));
  EXPECT_THAT(ErrorOf(Client(daemon().address(), {.api_key = "root-0123456789abcdef"}).Reload()),
              HasSubstr("never turns authentication off"));
}

TEST_F(Reloading, ItSaysSoIfTheModelsAreStillSwitchingAtItsDeadline) {
  ServeFaulty("", "name = 'm'");
  auto running = Held(Ask("hi"));
  Rewrite(FaultyProgram() + DeviceConfig() + Saying("m", "new"));
  EXPECT_TRUE(Must(client().Reload({}, {.timeout = absl::Seconds(4)})).pending());
  Release();
  Must(running.get().status);
  EXPECT_EQ(Answer("m"), "new");
}

TEST_F(Reloading, ARunningReplyOutlivesItsModelAndItsDevice) {
  ServeFaulty(DeviceConfig("old"), "name = 'm'");
  const std::string expected = Expected(Ask(""));
  auto running = Held(Ask("hi"));
  Rewrite(FaultyProgram() + DeviceConfig("new") + Saying("other", "fresh"));
  Must(client().Reload());
  EXPECT_EQ(Answer("m") + Answer("other"), "MODEL_NOT_FOUNDfresh");
  Release();
  const Streamed reply = running.get();
  EXPECT_EQ(reply.text, expected);
  EXPECT_EQ(reply.finish.resumes(), 0);
  WaitUntil("the old device is gone",
            [&] { return Must(client().ListWorkers()).workers_size() == 1; });
  EXPECT_EQ(daemon().Worker().device(), "new");
}

TEST_F(Reloading, AModelOnDemandIsLoadedByARequestAndUnloadedWhenIdle) {
  Launch(DeviceConfig() + Saying("lazy", "late", "on_demand = true\nidle_unload = '50ms'") +
         Saying("eager", "soon"));
  daemon().WaitUntilHealthy();
  WaitUntil("it is known", [&] { return StateOf(0) == v1::MODEL_STATE_UNLOADED; });
  EXPECT_EQ(Http().Get("/health").status, 200);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(Answer("lazy"), "late");
    WaitUntil("it is unloaded", [&] {
      return !absl::StrContains(
          ReadSmallFile(absl::StrCat("/proc/", daemon().Worker().pid(), "/maps")), "late.gguf");
    });
  }
  EXPECT_EQ(Cli({"load", "LAZY"}), "0 lazy: loaded\n");
  EXPECT_THAT(Cli({"unload", "eager"}), testing::StartsWith("0 "));
  WaitUntil("it is unloaded", [&] { return StateOf(1) == v1::MODEL_STATE_UNLOADED; });
  EXPECT_EQ(Answer("eager"), "soon");
  EXPECT_EQ(StateOf(0), v1::MODEL_STATE_READY);
  EXPECT_EQ(daemon().Worker().restarts(), 0);
}

TEST_F(Reloading, AModelThatCannotFitIsRefusedWithTheFigures) {
  // 4 slots of 4096 tokens, each with 64 keys and 64 values of 2 bytes, 0.27 MB of weights, and
  // 9.3 MB of compute buffers.
  Launch(DeviceConfig("cpu0", "memory_budget = '20MB'") + Saying("first", "one") +
         Saying("second", "two", "on_demand = true"));
  EXPECT_EQ(Answer("first"), "one");
  const HttpReply refused =
      Http().Post("/v1/chat/completions", ChatBody("hi", {{"model", "second"}}));
  EXPECT_EQ(refused.json()["error"]["code"], "model_too_large");
  EXPECT_THAT(refused.body,
              HasSubstr("it needs 13.8 MB, but the device's memory_budget is 20.0 MB, "
                        "and pinned models take 13.8 MB"));
  Rewrite(DeviceConfig("cpu0", "memory_budget = '30MB'") + Saying("first", "one") +
          Saying("second", "two", "on_demand = true"));
  Must(client().Reload());
  EXPECT_EQ(Answer("second"), "two");
}

TEST_F(Reloading, ASlowReloadHoldsUpNeitherRequestsNorDeletions) {
  // Each probe of this worker waits for as long as the file `hold` exists.
  const std::string worker =
      dir.Write("worker", absl::StrCat("#!/bin/sh\nwhile [ $1 = once -a -e '", dir / "hold",
                                       "' ]; do : >'", dir / "probing",
                                       "'; sleep 0.01; done\nexec '", kFaultyWorker, "' \"$@\"\n"));
  std::filesystem::permissions(worker, std::filesystem::perms::owner_all);
  const std::string program = absl::StrCat("worker_program = '", worker, "'\n");
  Launch(program + DeviceConfig() + Saying("m", "one"));
  daemon().WaitUntilHealthy();
  dir.Write("hold", "");
  Rewrite(program + Saying("m", "one"));
  std::vector<std::future<bool>> reloads(4);
  for (auto& reload : reloads)
    reload = std::async(std::launch::async, [&] { return client().Reload().ok(); });
  WaitUntil("a reload probes the devices",
            [&] { return std::filesystem::exists(dir / "probing"); });
  EXPECT_EQ(Answer("m"), "one");
  EXPECT_THAT(Cli({"rm", "hf:acme/absent"}), HasSubstr("MODEL_NOT_FOUND"));
  for (auto& reload : reloads)
    EXPECT_EQ(reload.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  Release();
  for (auto& reload : reloads) EXPECT_TRUE(reload.get());
}

TEST(Store, HasAFormatAndRemovesOnlyWhatIsNotInUse) {
  const TempDir dir;
  const FakeHub hub(TinyRepository());
  const Daemon daemon(dir, DeviceConfig() + ModelConfig("hf:acme/tiny"),
                      {"HF_ENDPOINT=" + hub.endpoint()});
  daemon.WaitUntilHealthy();
  EXPECT_EQ(ReadFile(dir / "store/format"), "1\n");
  const auto run = [&](const char* command, const char* reference) {
    Program program({kDrover, "--server", daemon.address(), command, reference});
    program.Wait();
    return program.out() + program.err();
  };
  run("pull", "hf:acme/tiny:F16");
  EXPECT_THAT(run("rm", "hf:acme/tiny"), HasSubstr("MODEL_IN_USE"));
  EXPECT_THAT(run("rm", "hf:acme/tiny:q8_0"), HasSubstr("MODEL_IN_USE"));
  EXPECT_THAT(run("rm", "hf:acme/tiny:f16"), HasSubstr("freed "));
  EXPECT_THAT(run("rm", "hf:acme/tiny:f16"), HasSubstr("MODEL_NOT_FOUND"));
  EXPECT_THAT(run("rm", dir.path().c_str()), HasSubstr("INVALID_ARGUMENT"));
  EXPECT_TRUE(std::filesystem::exists(dir / "store/hf/acme/tiny/default/tiny-Q8_0.gguf"));
  dir.Write("store/format", "2\n");
  EXPECT_THAT(run("pull", "hf:acme/tiny"),
              HasSubstr("has format \"2\", and this release reads format 1"));
}

std::string Remove(const Daemon& daemon, const std::string& reference) {
  v1::RemoveModelRequest request;
  request.set_reference(reference);
  return ReasonName(daemon.client().RemoveModel(request));
}

TEST(Store, KeepsAModelThatIsServedUntilItsReplacementArrives) {
  const TempDir dir;
  const FakeHub hub(TinyRepository());
  const Daemon daemon(dir, DeviceConfig() + ModelConfig("hf:acme/tiny", "name = 'm'"),
                      {"HF_ENDPOINT=" + hub.endpoint()});
  daemon.WaitUntilHealthy();
  const auto reload = [&](const std::string& source) {
    dir.Write("drover.toml",
              "store = 'store'\n" + DeviceConfig() + ModelConfig(source, "name = 'm'"));
    return daemon.client().Reload().status();
  };
  EXPECT_THAT(ErrorOf(reload("hf:acme/absent")), HasSubstr("no such repository"));
  EXPECT_EQ(Remove(daemon, "hf:acme/tiny"), "MODEL_IN_USE");
  Must(reload(Says({"new"}).Write(dir / "new.gguf")));
  WaitUntil("the new model answers",
            [&] { return Stream(daemon.client(), Ask("hi")).text == "new"; });
  EXPECT_EQ(Remove(daemon, "hf:acme/tiny"), "OK");
}

TEST(Store, AModelThatIsNamedAfterItsSourceServesUntilTheNextIsDownloaded) {
  const TempDir dir;
  const FakeHub hub(TinyRepository());
  const Daemon daemon(dir, DeviceConfig() + ModelConfig(Says({"old"}).Write(dir / "m.gguf")),
                      {"HF_ENDPOINT=" + hub.endpoint()});
  daemon.WaitUntilHealthy();
  const auto reload = [&](const std::string& source) {
    dir.Write("drover.toml", "store = 'store'\n" + DeviceConfig() + ModelConfig(source));
    return daemon.client().Reload().status();
  };
  EXPECT_THAT(ErrorOf(reload("hf:acme/typo")), HasSubstr("no such repository"));
  EXPECT_EQ(Stream(daemon.client(), Ask("hi")).text, "old");
  EXPECT_THAT(daemon.Worker().models(), testing::SizeIs(1));
  Must(reload("hf:acme/tiny"));
  EXPECT_EQ(Stream(daemon.client(), Ask("hi")).finish.model(), "tiny");
}

TEST(Store, KeepsAModelThatAnotherDaemonServes) {
  const TempDir dir;
  const TempDir other_dir;
  const FakeHub hub(TinyRepository());
  auto serving = std::make_unique<Daemon>(dir, DeviceConfig() + ModelConfig("hf:acme/tiny"),
                                          std::vector{"HF_ENDPOINT=" + hub.endpoint()});
  serving->WaitUntilHealthy();
  const Daemon other(other_dir,
                     absl::StrCat("store = '", dir / "store", "'\n", DeviceConfig(),
                                  ModelConfig(Says({"hi"}).Write(other_dir / "m.gguf"))));
  EXPECT_EQ(Remove(other, "hf:acme/tiny:Q8_0"), "MODEL_IN_USE");
  serving.reset();
  EXPECT_EQ(Remove(other, "hf:acme/tiny:Q8_0"), "OK");
}

}  // namespace

}  // namespace drover::test
