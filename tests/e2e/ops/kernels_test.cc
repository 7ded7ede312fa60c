// Tests the device setting `kernels`, and how the daemon reports it.
#include "tests/e2e/fixtures.h"
#include "worker/kernels/target.h"

namespace drover::test {
namespace {

class KernelSetting : public Served {
 protected:
  static std::string Device(const std::string& name, const std::string& kernels) {
    return absl::StrCat("[[device]]\nname = '", name, "'\nthreads = 1\nkernels = '", kernels,
                        "'\n");
  }

  bool IsExact() { return Must(client().ListModels()).models(0).exact(); }

  static std::string Drover(std::vector<std::string> words) {
    words.insert(words.begin(), kDrover);
    Program program(words);
    const int code = program.Wait().code;
    return absl::StrCat("exit ", code, ": ", program.out(), program.err());
  }

  const std::vector<std::string> targets_ = kernels::SupportedTargets();
};

TEST_F(KernelSetting, TheFastestTargetIsUsedByDefaultAndShown) {
  Serve(TestModel());
  EXPECT_EQ(daemon().Worker().kernels(), targets_.front());
  EXPECT_TRUE(IsExact());
  EXPECT_THAT(Drover({"status", "--server", daemon().address()}),
              HasSubstr(": kernels: " + targets_.front() + "\n"));
  EXPECT_THAT(Drover({"doctor", "--store", dir / "store"}),
              HasSubstr("kernels use " + targets_.front() + " by default"));
}

TEST_F(KernelSetting, AReloadChangesTheTargetOrTurnsThemOff) {
  Serve(Says({"one"}), Device("cpu0", "off"));
  EXPECT_FALSE(IsExact());
  std::vector<std::string> settings = targets_;
  settings.emplace_back("off");
  for (const std::string& setting : settings) {
    Rewrite(Device("cpu0", setting) + ModelConfig(dir / "m.gguf"));
    Must(client().Reload());
    WaitUntil("the worker uses " + setting, [&] { return daemon().Worker().kernels() == setting; });
    EXPECT_EQ(Stream(client(), Ask("hi")).text, "one");
    EXPECT_EQ(IsExact(), setting != "off");
  }
}

TEST_F(KernelSetting, AModelIsExactOnlyIfAllItsDevicesComputeAlike) {
  Serve(TestModel(), Device("a", "auto") + Device("b", targets_.front()));
  EXPECT_TRUE(IsExact());
  Serve(TestModel(), Device("a", "auto") + Device("b", targets_.back()));
  EXPECT_EQ(IsExact(), targets_.size() == 1);
}

TEST_F(KernelSetting, AnUnloadedModelStopsBeingExactWhenItsDeviceChanges) {
  Serve(Says({"one"}), Device("cpu0", "auto"), "on_demand = true");
  Stream(client(), Ask("hi"));
  Must(client().UnloadModel({}));
  EXPECT_TRUE(IsExact());
  Rewrite(Device("cpu0", "off") + ModelConfig(dir / "m.gguf", "on_demand = true"));
  Must(client().Reload());
  WaitUntil("the kernels are off", [&] { return daemon().Worker().kernels() == "off"; });
  EXPECT_FALSE(IsExact());
}

// The ggml that Drover is built with repacks nothing on x86, so this needs one that does.
TEST_F(KernelSetting, ARuntimeThatRepacksWeightsChangesNoResult) {
  const char* runtime = std::getenv("DROVER_TEST_LLAMA_DIR");
  if (runtime == nullptr) GTEST_SKIP() << "DROVER_TEST_LLAMA_DIR names no build of llama.cpp";
  for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q4_K}) {
    const auto reply_on = [&](const std::string& keys) {
      Serve({.type = type, .width = 256}, Device("cpu0", "auto") + keys);
      v1::StreamChatRequest request = Ask("hi");
      request.mutable_sampling()->set_logprobs(true);
      std::vector<float> logprobs;
      for (const v1::TokenLogprob& token : Stream(client(), request).logprobs)
        logprobs.push_back(token.logprob());
      EXPECT_FALSE(logprobs.empty());
      return logprobs;
    };
    EXPECT_EQ(reply_on(absl::StrCat("llama_dir = '", runtime, "'\n")), reply_on(""));
  }
}

TEST_F(KernelSetting, TheDoctorNamesATargetThatThisCpuCannotRun) {
  const std::string foreign = targets_.back() == "neon" ? "avx2" : "neon";
  Rewrite(Device("cpu0", foreign) + ModelConfig(dir / "m.gguf"));
  EXPECT_THAT(
      Drover({"doctor", "--config", dir / "drover.toml"}),
      testing::AllOf(HasSubstr("exit 1"), HasSubstr(foreign + "\", which this CPU cannot run")));
  EXPECT_THAT(ErrorOf(kernels::UseTarget(foreign)), HasSubstr("set `kernels` to auto, off, "));
}

}  // namespace
}  // namespace drover::test
