// `drover run`, `pull`, `list`, `ps`, `show` and `rm`, and Ollama's routes for the same.
#include "absl/strings/str_split.h"
#include "tests/e2e/store/fixture.h"

namespace drover::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

using StoreCommands = WithStore;

TEST_F(StoreCommands, RunPullsOnceAndChats) {
  Launch();
  const Result first = Run("drover run https://huggingface.co/acme/tiny hi");
  EXPECT_EQ(first.out, "four\n");
  EXPECT_THAT(first.err, HasSubstr("Downloading tiny-Q4_K_M.gguf"));
  EXPECT_EQ(Run("echo hi | drover run --stop ur acme/tiny").out, "fo\n");
  EXPECT_EQ(Run("drover run tiny -- --not-a-flag").out, "four\n");
  EXPECT_THAT(Run("drover run tiny --json hi").out, HasSubstr(R"("content":"four")"));
  EXPECT_EQ(hub.downloads().size(), 1);
  EXPECT_THAT(Run("drover run tinny hi").err, HasSubstr("the models are tiny"));
}

TEST_F(StoreCommands, ListRemembersTheLastUseAndRmLeavesNothing) {
  Launch();
  ASSERT_EQ(
      Run("drover pull acme/tiny && drover pull acme/tiny@v1:q8_0 && drover run tiny hi").code, 0);
  dir.Write("store/hf/acme/tiny/.Q4_K_M.partial/half.gguf", "x");
  Launch();
  const std::string listed = Run("drover list").out;
  EXPECT_THAT(listed, ContainsRegex("\ntiny +[0-9.]+ kB +Q4_K_M +(just now|1 minute ago)\n"));
  EXPECT_THAT(listed, ContainsRegex("\ntiny@v1:Q8_0 +[0-9.]+ kB +Q8_0 +never\n"));
  EXPECT_EQ(Json::parse(Run("drover list --json").out)["models"][0]["commit"], "0");
  EXPECT_EQ(Answer("tiny"), "four");
  EXPECT_THAT(Run("drover rm tiny").out, HasSubstr("freed"));
  EXPECT_THAT(ServedNames(), ElementsAre("tiny@v1:Q8_0"));
  EXPECT_THAT(Run("drover rm --json tiny@v1:Q8_0").out, HasSubstr("freed_bytes"));
  auto left = FilesIn("store");
  std::erase_if(left, [](const std::string& name) { return name.starts_with("journal-"); });
  EXPECT_THAT(left, ElementsAre("digests", "format", "hf"));
  EXPECT_THAT(Run("drover rm tiny").err, HasSubstr("MODEL_NOT_FOUND"));
}

TEST_F(StoreCommands, RmTakesAnImportOfALocalFolderOnceTheConfigHasLetGoOfIt) {
  for (const auto& [name, content] : TinyRepository()) dir.Write("mine/" + name, content);
  Launch(DeviceConfig() + ModelConfig(dir / "mine"));
  EXPECT_THAT(Run("drover rm mine").err, HasSubstr("the settings name this model"));
  Launch();
  EXPECT_EQ(Run("drover rm mine").code, 0);
  EXPECT_FALSE(std::filesystem::exists(dir / "store/local"));
  EXPECT_TRUE(std::filesystem::exists(dir / "mine/config.json"));
}

TEST_F(StoreCommands, PullSwitchesAStoredAndAConfiguredModelToTheirUpdates) {
  Launch(DeviceConfig() + ModelConfig("hf:acme/tiny:Q8_0", "name = 'pinned'"));
  EXPECT_EQ(Run("drover run acme/tiny hi").out, "four\n");
  EXPECT_THAT(Run("drover pull tiny").err, HasSubstr("Up to date"));
  hub.Commit(
      {{"new-Q4_K_M.gguf", Bytes(Says({"five"}))}, {"new-Q8_0.gguf", Bytes(Says({"nine"}))}});
  EXPECT_EQ(Run("drover run acme/tiny hi").out, "four\n");
  EXPECT_EQ(Json::parse(Run("drover pull --json tiny").out)["model"], "tiny");
  EXPECT_EQ(Answer("tiny"), "five");
  EXPECT_EQ(Answer("pinned"), "eight");
  EXPECT_EQ(Run("drover pull pinned").code, 0);
  EXPECT_EQ(Answer("pinned"), "nine");
}

TEST_F(StoreCommands, AReplyOutlivesRmAnUpdateAndACrashTogether) {
  hub.Commit({{"a-Q8_0.gguf", Bytes(Babbler())}});
  Launch(absl::StrCat("worker_program = '", kFaultyWorker, "'\n", DeviceConfig()));
  ASSERT_EQ(Run("drover pull acme/tiny").code, 0);
  const std::string expected = Answer("tiny");
  dir.Write("hold", "");
  auto reply = std::async(std::launch::async, [&] { return Answer("tiny"); });
  WaitUntil("the reply is held", [&] { return std::filesystem::exists(dir / "held"); });
  EXPECT_THAT(Run("drover rm tiny").err, HasSubstr("is answering requests"));
  hub.Commit({{"b-Q8_0.gguf", Bytes(Says({"new"}))}});
  Program pull({kDrover, "--server", daemon->address(), "pull", "tiny"});
  WaitUntil("the pull waits", [&] { return absl::StrContains(pull.err(), "requests to end"); });
  kill(daemon->Worker().pid(), SIGKILL);
  std::filesystem::remove(dir / "hold");
  EXPECT_EQ(reply.get(), expected);
  EXPECT_TRUE(pull.Wait().ok());
  EXPECT_EQ(Answer("tiny"), "new");
}

TEST_F(StoreCommands, RmKeepsAnotherQuantizationsDownloadAndARefusalChangesNothing) {
  Launch();
  ASSERT_EQ(Run("drover pull acme/tiny && drover load tiny").code, 0);
  const std::string half = dir.Write("store/hf/acme/tiny/.Q8_0.partial/half.gguf", "x");
  EXPECT_THAT(Run("flock " + dir / "store/hf/acme/tiny" + " drover rm tiny").err,
              HasSubstr("MODEL_IN_USE"));
  EXPECT_THAT(Run("drover ps").out, ContainsRegex("tiny .* never"));
  EXPECT_EQ(Run("drover rm tiny").code, 0);
  EXPECT_TRUE(std::filesystem::exists(half));
  dir.Write("store/hf/acme/tiny/.source/model.safetensors", "x");
  EXPECT_EQ(Run("drover rm acme/tiny:F16").code, 0);
  EXPECT_THAT(FilesIn("store/hf/acme/tiny"), testing::SizeIs(2));
  EXPECT_EQ(Run("drover rm acme/tiny").code, 0);
  EXPECT_THAT(FilesIn("store/hf"), testing::IsEmpty());
}

TEST_F(StoreCommands, AnUpdateThatAConfiguredModelCannotUseIsRefused) {
  Launch(DeviceConfig() + ModelConfig("hf:acme/tiny", "context = 4096"));
  TestModel shorter = Says({"short"});
  shorter.context = 2048;
  hub.Commit({{"tiny-Q4_K_M.gguf", Bytes(shorter)}});
  EXPECT_THAT(Run("drover pull tiny").err, HasSubstr("a context of 4096 is more than the 2048"));
  EXPECT_EQ(Run("drover restart --wait cpu0").code, 0);
  EXPECT_EQ(Answer("tiny"), "four");
}

TEST_F(StoreCommands, AnUpdateKeepsThePathAndTheLeaseOfAnotherDaemon) {
  Launch();
  const std::string path = Json::parse(Run("drover pull --json acme/tiny").out)["path"];
  const TempDir other_dir;
  const Daemon other(other_dir, absl::StrCat("store = '", dir / "store", "'\n", DeviceConfig(),
                                             ModelConfig(path)));
  other.WaitUntilHealthy();
  hub.Commit({{"renamed-Q4_K_M.gguf", Bytes(Says({"five"}))}});
  EXPECT_EQ(Run("drover pull tiny").out, path + "\n");
  Must(other.client().ListStoredModels());  // Saves waiting for its next scan.
  EXPECT_THAT(Run("drover rm tiny").err, HasSubstr("MODEL_IN_USE"));
  Must(other.client().Reload());
  EXPECT_EQ(Stream(other.client(), Ask("hi")).text, "five");
}

TEST_F(StoreCommands, AnUpdateGivesUpOnAModelThatStaysBusy) {
  hub.Commit({{"a-Q8_0.gguf", Bytes(Babbler())}});
  Launch(absl::StrCat("worker_program = '", kFaultyWorker,
                      "'\n[supervision]\ndrain_timeout = '0s'\n", DeviceConfig()));
  ASSERT_EQ(Run("drover pull acme/tiny").code, 0);
  dir.Write("hold", "");
  auto reply = std::async(std::launch::async, [&] { return Answer("tiny"); });
  WaitUntil("the reply is held", [&] { return std::filesystem::exists(dir / "held"); });
  hub.Commit({{"a-Q8_0.gguf", Bytes(Says({"new"}))}});
  EXPECT_THAT(Run("drover pull tiny").err, HasSubstr("MODEL_IN_USE"));
  std::filesystem::remove(dir / "hold");
  reply.wait();
  EXPECT_EQ(Run("drover pull tiny").code, 0);
  EXPECT_EQ(Answer("tiny"), "new");
  EXPECT_EQ(hub.downloads().size(), 2);
}

TEST_F(StoreCommands, TablesFitEightyColumns) {
  const std::string name = "Meta-Llama-3.1-8B-Instruct-abliterated-imatrix-GGUF";
  Put("acme/" + name + "/UD-Q4_K_XL", Says({"a"}));
  Launch();
  EXPECT_EQ(Answer(name), "a");
  const auto fits = [](const std::string& table) {
    for (const std::string_view line : absl::StrSplit(table, '\n'))
      EXPECT_LE(line.size(), 80) << line;
  };
  fits(Run("drover bench --streams 1 --runs 1").out);
  for (const char* command :
       {"list", "ps", "models", "status", "top --interval 0.1 | head -n 12"}) {
    const std::string out = Run(absl::StrCat("drover ", command)).out;
    EXPECT_THAT(out, HasSubstr(name + ":UD-Q4_K_XL")) << command;
    fits(out);
  }
}

TEST_F(StoreCommands, TopShowsTokenRates) {
  Put("acme/a/Q8_0", Babbler());
  Launch();
  Program top({kDrover, "--server", daemon->address(), "top", "--interval", "0.1"});
  WaitUntil("top shows a rate of decoding", [&] {
    Answer("a");
    return testing::Value(top.out(),
                          ContainsRegex("ready +0 +[0-9] +[0-9] +[0-9.]+ +[1-9][0-9.]+ "));
  });
  EXPECT_GT(
      std::stoi(
          Json::parse(Run("drover top --json | head -n 1").out)["workers"][0]["generated_tokens"]
              .get<std::string>()),
      0);
}

TEST_F(StoreCommands, AMistypedCommandGetsTheNearestOne) {
  Launch();
  const Result result = Run("drover stauts --json");
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err, HasSubstr("did you mean `drover status`?"));
}

TEST_F(StoreCommands, BashCompletesCommandsAndModels) {
  Put("acme/tiny/Q8_0", Says({"a"}));
  Launch();
  // `words` is the line as bash splits it.
  const auto complete = [&](const std::string& line, const std::string& words, const char* last) {
    return Run(absl::StrCat(". " SOURCE_DIR "/deploy/packaging/completion.bash; COMP_LINE='", line,
                            "' COMP_POINT=", line.size(), " COMP_WORDS=(", words,
                            "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _drover drover '", last,
                            "'; echo \"${COMPREPLY[@]}\""))
        .out;
  };
  EXPECT_EQ(complete("drover li", "drover li", "li"), "list\n");
  EXPECT_EQ(complete("drover ps --j", "drover ps --j", "--j"), "--json\n");
  EXPECT_EQ(complete("drover run t", "drover run t", "t"), "tiny:Q8_0\n");
  EXPECT_EQ(complete("drover rm tiny:Q", "drover rm tiny : Q", "Q"), "Q8_0\n");
}

TEST_F(StoreCommands, AConversationHasLineEditingHistoryAndHelp) {
  Put("acme/a/Q8_0", Says({"reply"}));
  Launch("log_prompts = true\n" + DeviceConfig());
  const Result result = Run(TEST_PYTHON " " SOURCE_DIR "/tests/e2e/store/terminal_test.py");
  EXPECT_EQ(result.code, 0) << result.err;
  WaitUntil("the daemon has logged the prompts", [&] {
    return absl::StrContains(daemon->program().err(), R"(user\none\ntwo<|im_end|>)");
  });
  EXPECT_THAT(daemon->program().err(), HasSubstr(R"(user\nGrüße, Köln<|im_end|>)"));
  EXPECT_THAT(daemon->program().err(), HasSubstr(R"(user\nGrüße, Köln again<|im_end|>)"));
  EXPECT_EQ(std::filesystem::status(dir / "drover/history").permissions(),
            std::filesystem::perms(0600));
}

TEST_F(StoreCommands, OllamasPullAndDeleteAreForAdmins) {
  dir.Write("keys", "admin root-0123456789abcdef\ninference user-0123456789abcdef\n");
  daemon = std::make_unique<Daemon>(dir, "keys_file = 'keys'\n" + DeviceConfig(),
                                    std::vector{"HF_ENDPOINT=" + hub.endpoint()});
  const auto call = [&](const char* method, const char* path, const Json& body, const char* who) {
    HttpClient http = Http();
    http.Send(
        HttpClient::Request(method, path, body.dump(),
                            absl::StrCat("Authorization: Bearer ", who, "-0123456789abcdef\r\n")));
    return http.Read();
  };
  const Json tiny = {{"model", "hf.co/acme/tiny:latest"}};
  EXPECT_EQ(call("POST", "/api/pull", tiny, "user").status, 403);
  const std::vector<Json> lines = call("POST", "/api/pull", tiny, "root").lines();
  ASSERT_GE(lines.size(), 2);
  EXPECT_EQ(lines[lines.size() - 2]["completed"], lines[0]["total"]);
  EXPECT_EQ(lines.back(), Json({{"status", "success"}}));
  EXPECT_EQ(call("POST", "/api/pull", {{"name", "acme/tiny:Q8_0"}, {"stream", false}}, "root")
                .json()["status"],
            "success");
  EXPECT_EQ(call("POST", "/api/pull", {{"model", "acme/absent"}}, "root").status, 404);
  EXPECT_THAT(call("POST", "/api/pull", {{"model", "llama3.2"}}, "root").body,
              HasSubstr("only from Hugging Face"));
  EXPECT_EQ(call("POST", "/api/show", tiny, "user").status, 200);
  EXPECT_EQ(call("DELETE", "/api/delete", tiny, "user").status, 403);
  EXPECT_EQ(call("DELETE", "/api/delete", tiny, "root").status, 200);
  EXPECT_EQ(call("DELETE", "/api/delete", tiny, "root").status, 404);
  EXPECT_EQ(call("POST", "/api/show", {{"model", "tiny:Q8_0"}}, "user").status, 200);
}

}  // namespace
}  // namespace drover::test
