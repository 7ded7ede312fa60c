// The device setting `kernels`, and what the daemon says of it.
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
