#include "tests/e2e/fixtures.h"
#include "tests/support/fake_hub.h"

namespace drover::test {
namespace {

class Cli : public Served {
 protected:
  struct Result {
    int code;
    std::string out;
    std::string err;
  };

  // `drover` in the script is the real one.
  std::unique_ptr<Program> Start(const std::string& script) {
    return std::make_unique<Program>(
        std::vector<std::string>{"/bin/sh", "-c", script},
        std::vector<std::string>{"DROVER_SERVER=" + daemon().address(),
                                 "PATH=" BUILD_DIR "/bin:/usr/bin:/bin"});
  }

  Result Run(const std::string& script) {
    const auto program = Start(script);
    return {program->Wait().code, program->out(), program->err()};
  }
};

TEST_F(Cli, ChatWritesOnlyTheReplyToStdout) {
  Serve(Says({"one,", " two,", " [3]", " four"}));
  const Result result = Run("drover chat --stats count");
  EXPECT_EQ(result.code, 0);
  EXPECT_EQ(result.out, "one, two, [3] four\n");
  EXPECT_THAT(result.err, HasSubstr("5 tokens"));
  EXPECT_EQ(Run("drover chat --max-tokens 1 --temperature 0 count").out, "one,\n");
  EXPECT_EQ(Run("drover chat --stop nothing --stop '[3]' count").out, "one, two, \n");
  EXPECT_EQ(Run("drover chat count --stop 'e, t'").out, "on\n");
}

TEST_F(Cli, BenchHasARowForEachNumberOfStreams) {
  Serve(Babbler());
  const Result result =
      Run("drover bench --streams 1,6 --prompt-tokens 10 --max-tokens 30 --runs 2 --json");
  ASSERT_EQ(result.code, 0) << result.err;
  const Json rows = Json::parse(result.out)["rows"];
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1]["streams"], 6);
  EXPECT_EQ(rows[1]["reply_tokens"]["median"], 30);
  EXPECT_LE(rows[1]["tokens_per_second"]["min"], rows[1]["tokens_per_second"]["max"]);
  EXPECT_THAT(Http().Get("/metrics").body,
              HasSubstr(R"(drover_generated_tokens_total{model="m"} 422)"));
  EXPECT_THAT(Run("drover bench --runs 1").out, HasSubstr("FIRST TOKEN MS"));
  EXPECT_EQ(Run("drover bench --streams 0").code, 2);
  EXPECT_THAT(Run("drover bench --prompt-tokens 5000").err, HasSubstr("the model's context holds"));
}

TEST_F(Cli, ThePromptIsItsWordsAndWhatIsPiped) {
  ServeFaulty();
  const auto prompt_of = [&](const std::string& command) {
    dir.Write("started", "");
    EXPECT_EQ(Run(command + " --max-tokens 1").code, 0) << command;
    return ReadFile(dir / "started");
  };
  EXPECT_THAT(prompt_of("drover chat status of '[a,b]' top"),
              HasSubstr("user\nstatus of [a,b] top<|im_end|>"));
  EXPECT_THAT(prompt_of("f() { drover chat \"$@\" -- what is --help; }; f"),
              HasSubstr("user\nwhat is --help<|im_end|>"));
  EXPECT_THAT(prompt_of("echo piped | drover chat --system Obey"),
              HasSubstr("system\nObey<|im_end|>\n<|im_start|>user\npiped<|im_end|>"));
  EXPECT_THAT(prompt_of("echo piped | drover chat Sum up: -"),
              HasSubstr("user\nSum up:\n\npiped<|im_end|>"));
  EXPECT_THAT(Run("printf '\\377' | drover chat").err, HasSubstr("not UTF-8"));
}

TEST_F(Cli, RendersARequestAndAnswersWithinASchema) {
  Serve(Says({"free"}));
  const std::string request =
      dir.Write("r.json", R"({"messages": [{"role": "user", "content": "a"}]})");
  EXPECT_THAT(Run("drover render --system s --request " + request).out,
              testing::StartsWith("<|im_start|>system\ns<|im_end|>\n<|im_start|>user\na<|im_end|>"
                                  "\n<|im_start|>assistant\n\n"
                                  "--- 31 tokens ---\n      3 \"<|im_start|>\"\n"));
  EXPECT_THAT(Run("drover render hi").out,
              HasSubstr("# Tool calls: generic\ncalls_open = \"<tool_call>\\n{"));
  EXPECT_EQ(
      Run("drover chat hi --json-schema " + dir.Write("s.json", "\xEF\xBB\xBF{\"const\": [1]}\r\n"))
          .out,
      "[1]\n");
  EXPECT_EQ(Run("drover chat hi --grammar /nonexistent").code, 2);
}

TEST_F(Cli, CtrlCStopsTheReplyAndFreesItsSlot) {
  ServeFaulty();
  dir.Write("hold", "");
  const auto chat = Start("exec drover chat hi");
  WaitUntil("it streams", [&] { return !chat->out().empty(); });
  kill(chat->pid(), SIGINT);
  EXPECT_EQ(chat->Wait().code, 130);
  WaitUntil("the slot is free", [&] { return daemon().Worker().running_requests() == 0; });
}

TEST_F(Cli, EachKindOfFailureHasItsExitCode) {
  Serve(Babbler());
  const Result refused = Run("drover chat --top-p 2 hi");
  EXPECT_EQ(refused.code, 1);
  EXPECT_EQ(refused.out, "");
  EXPECT_THAT(refused.err, HasSubstr("top_p must be from 0 to 1, not 2 [INVALID_ARGUMENT"));
  EXPECT_EQ(Run("drover chat --top-q 2 hi").code, 2);
  EXPECT_EQ(Run("drover chat").code, 2);
  EXPECT_EQ(Run("drover status --server unix:" + dir / "none").code, 3);
}

TEST_F(Cli, OperatorsSeeAndSteerWorkers) {
  Serve(Babbler());
  const auto events = Start("exec drover events");
  const auto top = Start("exec drover top --interval 0.1");
  EXPECT_THAT(Run("drover status").out, testing::ContainsRegex("cpu0 +ready +[0-9]+"));
  EXPECT_THAT(Run("drover models").out, testing::ContainsRegex("m +ready +4096 +generate, chat"));
  WaitUntil("events flow", [&] { return absl::StrContains(events->out(), "model-ready"); });
  kill(daemon().Worker().pid(), SIGKILL);
  WaitUntil("the crash shows", [&] {
    return absl::StrContains(events->out(), "worker-crashed  the worker ended with signal 9");
  });
  EXPECT_THAT(Run("drover crashes").out, HasSubstr("signal 9"));
  EXPECT_EQ(Run("drover restart cpu0 --wait && drover status >/dev/null").code, 0);

  EXPECT_EQ(Run("drover drain cpu0 --wait").out, "cpu0: disabled\n");
  const Result status = Run("drover status --json");
  EXPECT_EQ(status.code, 1);
  EXPECT_THAT(status.out, HasSubstr("\"healthy\": false"));
  WaitUntil("top shows it", [&] { return absl::StrContains(top->out(), "disabled"); });
  EXPECT_EQ(Run("drover enable cpu0 --wait").out, "cpu0: ready\n");
}

TEST(Pull, PutsAModelInTheDaemonsStore) {
  const TempDir dir;
  const FakeHub hub(TinyRepository());
  const Daemon daemon(dir, DeviceConfig() + ModelConfig(Babbler().Write(dir / "m.gguf")),
                      {"HF_ENDPOINT=" + hub.endpoint()});
  Program pull({kDrover, "--server", daemon.address(), "pull", "hf:acme/tiny:F16"});
  EXPECT_TRUE(pull.Wait().ok());
  EXPECT_EQ(pull.out(), dir / "store/hf/acme/tiny/F16/tiny-F16.gguf\n");
  EXPECT_THAT(pull.err(), HasSubstr("Downloading model.safetensors"));
  Program local({kDrover, "--server", daemon.address(), "pull", dir / "m.gguf"});
  EXPECT_EQ(local.Wait().code, 1);
}

}  // namespace
}  // namespace drover::test
