#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "config/flags.h"
#include "config/print.h"
#include "config/profile.h"
#include "config/reference.h"
#include "config/toml_file.h"
#include "config/units.h"
#include "lib/errors/macros.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<Settings> FromFlags(std::vector<const char*> flags) {
  flags.insert(flags.begin(), {"droverd", "--store", "/store"});
  ASSIGN_OR_RETURN(const auto read, ReadFlags(static_cast<int>(flags.size()), flags.data()));
  return std::get<Settings>(read);
}

class Config : public testing::Test {
 protected:
  absl::StatusOr<Settings> Read(std::string_view text) {
    return FromFlags({"--config", dir.Write("d.toml", text).c_str()});
  }

  TempDir dir;
};

TEST(Flags, AModelIsEnough) {
  const Settings settings =
      Must(FromFlags({"--model", "hf:acme/Tiny-GGUF:q4_k_m", "--slots", "7"}));
  EXPECT_EQ(settings.grpc, "127.0.0.1:50051");
  EXPECT_EQ(settings.models.at(0).name, "Tiny-GGUF:Q4_K_M");
  EXPECT_EQ(settings.models.at(0).slots, 7);
  EXPECT_THAT(settings.models.at(0).devices, ElementsAre("cpu0"));
}

TEST(Flags, AStopMayRepeatAndHoldACommaOrALineBreak) {
  const Settings settings =
      Must(FromFlags({"--model", "m", "--stop", "[a,b]", "--stop", R"(\n\\n)"}));
  EXPECT_THAT(settings.models.at(0).stop, ElementsAre("[a,b]", "\n\\n"));
}

TEST(Flags, OnlyLocalAddressesAreAllowedByDefault) {
  for (const char* local :
       {"127.0.0.2:1", "[::1]:1", "LOCALHOST:1", "unix:/run/d.sock", "unix:///run/d.sock"}) {
    EXPECT_TRUE(FromFlags({"--model", "m", "--grpc", local}).ok()) << local;
  }
  for (const char* open : {"0.0.0.0:1", "[::]:1", "127.0.0.1.example.com:1"}) {
    EXPECT_THAT(ErrorOf(FromFlags({"--model", "m", "--grpc", open})),
                HasSubstr("--allow-unauthenticated"));
    EXPECT_TRUE(FromFlags({"--model", "m", "--grpc", open, "--allow-unauthenticated"}).ok());
  }
}

TEST(Flags, KeysOpenAnAddressAndAReloadNeverTakesThemAway) {
  for (const char* address : {"0.0.0.0:1", "127.0.0.1:1"}) {
    const Settings open =
        Must(FromFlags({"--model", "m", "--http", address, "--keys-file", "keys"}));
    Settings next = Must(FromFlags({"--model", "m", "--allow-unauthenticated"}));
    EXPECT_THAT(ErrorOf(KeepWhatNeedsRestart(open, next)),
                HasSubstr("never turns authentication off"));
  }
}

TEST(CpuDevices, DivideACpuQuotaAmongThoseThatDoNotSetTheirThreads) {
  const auto divide = [](double quota, std::vector<DeviceSettings> devices) {
    for (DeviceSettings& device : devices)
      device.backend = device.name == "gpu" ? "Vulkan0" : "CPU";
    DivideCpuQuota(devices, quota, [](const DeviceSettings& device) {
      return device.cpus.empty() ? 16 : static_cast<int>(device.cpus.size());
    });
    std::vector<int> threads(devices.size());
    std::ranges::transform(devices, threads.begin(), &DeviceSettings::threads);
    return threads;
  };
  EXPECT_THAT(divide(4.5, {{}, {}}), testing::ElementsAre(2, 2));
  EXPECT_THAT(divide(8, {{}, {.cpus = {0}}, {.threads = 2}}), testing::ElementsAre(5, 1, 2));
  EXPECT_THAT(divide(1, {{}, {}}), testing::ElementsAre(1, 1));
  EXPECT_THAT(divide(4, {{}, {.name = "gpu"}}), testing::ElementsAre(0, 0));
}

TEST(Flags, BadValuesAreNamed) {
  EXPECT_THAT(ErrorOf(FromFlags({"--stop", "x"})), HasSubstr("there are none"));
  EXPECT_THAT(ErrorOf(FromFlags({"--model", "m", "--slots", "0"})), HasSubstr("--slots"));
  EXPECT_THAT(ErrorOf(FromFlags({"--model", "m", "--grpc", "50051"})),
              HasSubstr("must be HOST:PORT"));
  EXPECT_THAT(ErrorOf(FromFlags({"--model", "m", "--grpc", "localhost:70000"})),
              HasSubstr("0 to 65535"));
  EXPECT_THAT(ErrorOf(FromFlags({"--config", "/nonexistent.toml"})), HasSubstr("No such file"));
}

TEST(Reference, CannotLeaveTheStore) {
  for (const char* bad : {"hf:../x", "hf:a/..", "hf:a/b/c", "hf:a", "hf:a/b:", "hf:a/b:../q",
                          "hf:a/b?x", "https://a/b"}) {
    EXPECT_FALSE(ParseReference(bad).ok()) << bad;
  }
}

TEST(Units, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(ParseSize("1.5 GB"), 1'500'000'000);
  EXPECT_EQ(ParseSize("512m"), 512 << 20);
  EXPECT_EQ(ParseSize("512"), std::nullopt);
  EXPECT_EQ(ParseSize("1,5GB"), std::nullopt);
  EXPECT_EQ(ParseDuration("1h 30min"), absl::Minutes(90));
  EXPECT_EQ(ParseDuration("5"), std::nullopt);
  EXPECT_EQ(ParseDuration("1 5s"), std::nullopt);
  EXPECT_EQ(ParseCpuSet("4, 0-2"), std::vector({0, 1, 2, 4}));
  EXPECT_EQ(ParseCpuSet("3-1"), std::nullopt);
}

TEST_F(Config, PlacesModelsOnDevices) {
  const Settings settings =
      Must(Read("\xEF\xBB\xBF[[device]]\r\nname = 'a'\r\ncpus = '0-1'\r\n[[device]]\r\nname = "
                "'b'\r\nmemory_limit = '2GiB'\r\n"
                "[[model]]\r\nsource = 'one.gguf'\r\n[[model]]\r\nsource = 'hf:x/two'\r\ndevices = "
                "['B']\r\n"));
  EXPECT_THAT(settings.devices.at(0).cpus, ElementsAre(0, 1));
  EXPECT_EQ(settings.devices.at(1).memory_limit, uint64_t{2} << 30);
  EXPECT_EQ(settings.models.at(0).source, dir / "one.gguf");
  EXPECT_THAT(settings.models.at(0).devices, ElementsAre("a", "b"));
  EXPECT_THAT(settings.models.at(1).devices, ElementsAre("b"));
}

TEST_F(Config, MistakesAreNamedWithFileAndLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[[model]]\nsource = 'm'\nslot = 2",
       "d.toml:3: unknown key \"slot\"; the nearest valid key here is \"slots\""},
      {"[[model]]\nsorce = 'm'",
       "d.toml:2: unknown key \"sorce\"; the nearest valid key here is \"source\""},
      {"[[models]]\nsource = 'm'",
       "d.toml:1: unknown key \"models\"; the nearest valid key here is \"model\""},
      {"queue_size = 1", "d.toml:1: unknown key \"queue_size\"; it belongs under [limits]"},
      {"[model]\nsource = 'm'", "d.toml:1: model must be sections that each start with [[model]]"},
      {"[[model]]\nslots = 2", "d.toml:1: this section needs a `source`"},
      {"[[model]]\nsource = 'm'\nslots = 0",
       "d.toml:3: slots must be a whole number from 1 to 128, not 0"},
      {"[supervision]\nstall_timeout = 5", "d.toml:2: stall_timeout must be a time with its unit"},
      {"log_prompts = 'yes'", "d.toml:1: log_prompts must be true or false"},
      {"\ngrpc = nope", "d.toml:2: "},
      {std::string("\xFF\xFEg\0", 4), "save it as UTF-8"},
      {"[[model]]\nsource = 'm'\ndevices = ['gpu0']",
       "placed on \"gpu0\", but the devices are cpu0"},
      {"[[model]]\nsource = 'a/m'\n[[model]]\nsource = 'b/M'", "two models are named \"M\""},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(ErrorOf(Read(text)), HasSubstr(message));
}

TEST_F(Config, AProfileIsOverriddenKeyByKeyAndChecked) {
  dir.Write("mine.toml",
            "\xEF\xBB\xBFready = '> '\r\ncommand = ['./bin/demo']\r\ndrop = ['a']\r\n");
  const ModelSettings model =
      Must(Read("[[model]]\n[model.runner]\nprofile = 'mine.toml'\ndrop = []\nbyte_timeout = '2s'"))
          .models.at(0);
  EXPECT_EQ(absl::StrCat(model.name, model.slots, model.devices.at(0), model.profile.ready(),
                         model.profile.drop_size(), model.profile.byte_timeout()),
            "mine1runner0> 02000");
  EXPECT_EQ(model.profile.command(0), dir / "bin/demo");
  for (const auto& [keys, error] : std::vector<std::pair<std::string, std::string>>{
           {"[model.runner]", "needs the `command`"},
           {"[model.runner]\nprofile = 'axxera'", "name one of axera, axera-context, genie"},
           {"[model.runner]\ncommand = ['x']", "needs `ready`"},
           {"[model.runner]\ncommand = ['x']\nprofile = 'genie'", "needs a `chat_template`"},
           {"[model.runner]\nmode = 'oneshot'\ncommand = ['sh', '-c', 'demo {prompt}']",
            "could become a command"},
           {"[model.runner]\nmode = 'oneshot'\ncommand = ['sh', '-ec', '{prompt}']",
            "could become a command"},
           {"[model.runner]\nend = 'done*'", "d.toml:3: the pattern"},
           {"[model.server]\ncommand = ['x']", "needs {port}"},
           {"[model.server]\npty = true", "unknown key \"pty\""},
           {"source = 'm'\n[model.server]", "only one of"},
           {"slots = 2\n[model.server]", "`concurrency`"},
           {"[model.runner]\nprofile = 'axera'\ncommand = ['x']\n[[device]]\nname = 'cpu'",
            "engine = \"runner\""}}) {
    EXPECT_THAT(ErrorOf(Read("[[model]]\n" + keys)), HasSubstr(error));
  }
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(SOURCE_DIR "/config/profiles")) {
    if (entry.is_regular_file())
      Must(LoadProfile(entry.path().parent_path().filename(), entry.path().stem()));
  }
}

TEST_F(Config, NeedsNoModelUnlessTheStoreIsNotServed) {
  EXPECT_THAT(Must(Read("")).stored_models.devices, ElementsAre("cpu0"));
  EXPECT_THAT(ErrorOf(Read("serve_store = false")), HasSubstr("no model to serve"));
  const Settings vendor = Must(FromFlags({"--runner", "axera", "--", "run.sh"}));
  EXPECT_EQ(vendor.devices.size(), 1);
  EXPECT_TRUE(vendor.stored_models.devices.empty());
}

TEST_F(Config, RefusesBadDefaultsForRequests) {
  const auto error = [&](const std::string& keys) {
    return ErrorOf(Read("[[model]]\nsource = 'm.gguf'\n" + keys));
  };
  EXPECT_THAT(error("sampling.top_p = 2"), HasSubstr("top_p must be a number from 0 to 1, not 2"));
  EXPECT_THAT(error("sampling.temperature = nan"), HasSubstr("must be a number"));
  EXPECT_THAT(error("sampling.top_k = 1.5"), HasSubstr("must be a whole number"));
  EXPECT_THAT(error("temperature = 1"), HasSubstr("it belongs under [model.sampling]"));
  EXPECT_THAT(error("template_arguments = 'x'"), HasSubstr("must be a table"));
  EXPECT_THAT(error("aliases = ['M']"), HasSubstr("two models are named"));
}

TEST_F(Config, WhatIsPrintedHasOriginsAndReadsBackTheSame) {
  const std::string file = dir.Write("d.toml", R"(http = "off"
[limits]
request_size = "1500kB"
[[device]]
name = "a"
cpus = "0-1"
[[device]]
name = "b"
[[model]]
source = "acme/tiny"
fallback = ["b"]
parked_memory = "0B"
system_prompt = "Say \"hi\".\n\u001b"
template_arguments = { enable_thinking = false, list = [1, "x"] }
sampling.temperature = 0.6
)");
  const std::string printed =
      SettingsAsToml(ListSettings(Must(FromFlags({"--config", file.c_str(), "--slots", "7"}))));
  for (const char* line : {"limits.request_size = \"1500kB\" +# d.toml:3", "slots = 7 +# flag",
                           "limits.queue_size = 256 +# default", "#context +# not set",
                           "source = \"hf:acme/tiny\" +# d.toml:10",
                           "sampling.temperature = 0.6 +# d.toml:15", "parked_memory = \"0B\""})
    EXPECT_THAT(printed, testing::ContainsRegex(line));
  const auto values = [](const std::string& text) {
    return std::regex_replace(text, std::regex(" +# .*"), "");
  };
  EXPECT_EQ(values(SettingsAsToml(ListSettings(Must(Read(printed))))), values(printed));
}

TEST_F(Config, WhatIsPrintedForEachShippedProfileReadsBackTheSame) {
  const std::string chat_template = dir.Write("t.jinja", "{{ messages }}");
  for (const std::string engine : {"runner", "server"}) {
    for (const auto& file :
         std::filesystem::directory_iterator(SOURCE_DIR "/config/profiles/" + engine)) {
      const std::string flag = "--" + engine;
      const std::string name = file.path().stem();
      std::vector<const char*> flags = {flag.c_str(), name.c_str(), "--", "/bin/x", "m"};
      if (Must(LoadProfile(engine, name)).templated())
        flags.insert(flags.begin(), {"--chat-template", chat_template.c_str()});
      const absl::StatusOr<Settings> given = FromFlags(flags);
      ASSERT_TRUE(given.ok()) << name << given.status();
      const absl::StatusOr<Settings> read = Read(SettingsAsToml(ListSettings(*given)));
      ASSERT_TRUE(read.ok()) << name << read.status();
      EXPECT_EQ(read->models[0].profile.DebugString(), given->models[0].profile.DebugString());
    }
  }
}

TEST_F(Config, TheShippedFileShowsTheRealDefaults) {
  std::string uncommented;
  const std::string shipped = ReadFile(SOURCE_DIR "/config/drover.toml");
  for (std::string_view line : absl::StrSplit(shipped, '\n')) {
    if (line.size() > 1 && line[0] == '#' && (absl::ascii_isalpha(line[1]) || line[1] == '['))
      line.remove_prefix(1);
    absl::StrAppend(&uncommented, line, "\n");
  }
  dir.Write("mine.jinja", "\xEF\xBB\xBFmine");
  const Settings shown = Must(Read(uncommented + "[[device]]\nname = 'cpu1'"));
  const Settings defaults;
  EXPECT_EQ(shown.grpc, defaults.grpc);
  EXPECT_EQ(shown.http, defaults.http);
  EXPECT_EQ(shown.models.at(0).idle_unload, ModelSettings().idle_unload);
  EXPECT_EQ(shown.serve_store, defaults.serve_store);
  EXPECT_EQ(shown.stored_models.idle_unload, defaults.stored_models.idle_unload);
  EXPECT_EQ(shown.limits, defaults.limits);
  EXPECT_EQ(shown.supervision, defaults.supervision);
  EXPECT_EQ(shown.models.at(0).slots, ModelSettings().slots);
  EXPECT_EQ(shown.models.at(0).chat_template, "mine");
}

}  // namespace
}  // namespace drover::test
