#include "lib/hardware/runtime.h"

#include "absl/strings/str_replace.h"
#include "lib/hardware/backends.h"
#include "lib/hardware/instructions.h"
#include "tests/e2e/fixtures.h"
#include "tests/support/fake_hub.h"

namespace drover::test {
namespace {

class Installing : public Served {
 protected:
  // Makes a folder like that in an official llama.cpp archive. It has copies of the libraries that
  // carry the version, and symlinks to the others.
  std::string Build(const std::string& name, const std::string& number = "9222") {
    const std::filesystem::path folder = dir / name;
    std::filesystem::create_directories(folder);
    for (const auto& entry : std::filesystem::directory_iterator(LLAMA_LIB_DIR)) {
      const std::string file = entry.path().filename();
      if (absl::StrContains(file, ".so") && !file.starts_with("libllama") &&
          !file.starts_with("libggml-base"))
        std::filesystem::create_symlink(entry.path(), folder / file);
    }
    std::filesystem::copy(LLAMA_LIB_DIR "/libggml-base.so.0", folder / "libggml-base.so.0");
    std::filesystem::copy(LLAMA_LIB_DIR "/libllama.so.0", folder / ("libllama.so.0.0." + number));
    std::filesystem::create_symlink("libllama.so.0.0." + number, folder / "libllama.so.0");
    return name;
  }

  std::string Pack(const std::string& name) {
    std::string archive = dir / (name + ".tar.gz");
    EXPECT_TRUE(Program({"tar", "-czf", archive, "-C", dir.path(), name}).Wait().ok());
    return archive;
  }

  // The exit code, and all of its output.
  std::string Drover(std::vector<std::string> words,
                     const std::vector<std::string>& environment = {}) {
    words.insert(words.begin(), kDrover);
    words.insert(words.end(), {"--store", dir / "store"});
    Program program(words, environment);
    const int code = program.Wait().code;
    return absl::StrCat("exit ", code, ": ", program.out(), program.err());
  }

  bool RunsOnTheStores() {
    return absl::StrContains(ReadFile(absl::StrCat("/proc/", daemon().Worker().pid(), "/maps")),
                             dir / "store/runtime/llama-b9222/libllama.so.0.0.9222");
  }

  void ReloadAndWait() {
    const int before = daemon().Worker().restarts();
    Must(client().Reload());
    WaitUntil("the worker is replaced", [&] { return daemon().Worker().restarts() > before; });
    daemon().WaitUntilHealthy();
  }
};

TEST_F(Installing, TheMakersBuildIsDownloadedAndUsedUntilItIsRemoved) {
  const std::string archive = ReadFile(Pack(Build("llama-b9222")));
  FakeHub releases({{"b9222/llama-b9222-bin-ubuntu-x64.tar.gz", archive},
                    {"b9222/llama-b9222-bin-ubuntu-arm64.tar.gz", archive}});
  const std::string mirror =
      "DROVER_LLAMA_RELEASES=" + releases.endpoint() + "/acme/tiny/resolve/main/";
  Serve(Says({"one"}));
  EXPECT_THAT(
      Drover({"runtime", "install", "--vulkan"}, {mirror}),
      testing::ContainsRegex(
          "exit 1: .*HTTP 404 for .*/b9222/llama-b9222-bin-ubuntu-vulkan-(x|arm)64.tar.gz"));
  for (int time = 0; time < 2; ++time)
    EXPECT_THAT(Drover({"runtime", "install", "--cpu"}, {mirror}), HasSubstr("exit 0: Installed"));
  EXPECT_FALSE(RunsOnTheStores());
  ReloadAndWait();
  EXPECT_TRUE(RunsOnTheStores());
  EXPECT_EQ(Stream(client(), Ask("hi")).text, "one");
  EXPECT_THAT(Drover({"doctor"}),
              HasSubstr("llama.cpp is that in " + dir / "store/runtime/llama-b9222"));

  EXPECT_THAT(Drover({"runtime", "remove"}), HasSubstr("exit 0: Removed"));
  kill(daemon().Worker().pid(), SIGKILL);
  EXPECT_EQ(Stream(client(), Ask("hi")).text, "one");
  EXPECT_FALSE(RunsOnTheStores());
  EXPECT_THAT(Drover({"runtime", "remove"}), testing::ContainsRegex("exit 1: .* has no runtime"));
}

TEST_F(Installing, ABadArchiveIsRefusedWithItsCauseAndTheOldRuntimeStays) {
  const std::string good = Pack(Build("any name"));
  ASSERT_THAT(Drover({"runtime", "install", good}), HasSubstr("exit 0"));
  const std::string base = Build("old-ggml") + "/libggml-base.so.0";
  dir.Write(base, absl::StrReplaceAll(ReadFile(dir / base), {{"0.12.0", "0.11.1"}}));
  dir.Write(Build("broken") + "/libllama.so.0.0.9222", "not a library");
  dir.Write("sources/README.md", "");
  std::filesystem::create_directories(dir / "linked/lib");
  std::filesystem::copy(LLAMA_LIB_DIR "/libggml.so.0", dir / "linked/libggml.so.0.12.0");
  for (const char* name : {"libggml-cpu.so.0", "libggml-blas.so.0", "libggml-vulkan.so.0"})
    std::filesystem::create_symlink(absl::StrCat(LLAMA_LIB_DIR "/", name),
                                    dir / "linked/lib/" + name);
  std::filesystem::create_symlink("../libggml.so.0.12.0", dir / "linked/lib/libggml.so.0");
  for (const auto& [archive, cause] : std::vector<std::pair<std::string, std::string>>{
           {Pack(Build("llama-b9000", "9000")), "has llama.cpp b9000, but Drover needs b9222"},
           {Pack(Build("renamed", "9300")),
            "the archive has llama.cpp b9300 with ggml 0.12.0, but"},
           {Pack("old-ggml"), "ggml 0.11.1, but Drover needs llama.cpp b9222 with ggml 0.12.0"},
           {Pack("broken"), "does not load"},
           {Pack("sources"), "has no libggml.so.0"},
           {Pack("linked"), "has no libggml.so.0"},
           {dir.Write("cut.tar.gz", ReadFile(good).substr(0, 100'000)), "must be a whole .tar.gz"},
           {dir / "absent.tar.gz", "cannot read"}}) {
    EXPECT_THAT(Drover({"runtime", "install", archive}),
                testing::AllOf(HasSubstr("exit 1"), HasSubstr(cause)));
  }
  EXPECT_THAT(Drover({"runtime", "install", good, "--sha256", std::string(64, 'A')}),
              HasSubstr("SHA-256 is "));
  for (const char* sum : {"", "00"})
    EXPECT_THAT(Drover({"runtime", "install", good, "--sha256", sum}),
                testing::ContainsRegex("exit 2: .*not 64 hexadecimal"));
  EXPECT_FALSE(std::filesystem::exists(dir / "store/runtime/.partial"));
  Serve(Says({"one"}));
  EXPECT_TRUE(RunsOnTheStores());
}

TEST_F(Installing, ADeviceIsNotGivenOneThatLacksItsBackend) {
  const std::string home = "store/runtime/llama-b9222";
  for (const char* name : {"/libggml-base.so.0", "/libggml-cpu-haswell.so", "/libggml-rpc.so"})
    dir.Write(home + name, "");
  EXPECT_EQ(FindRuntime(dir / "store", "CPU"), dir / home);
  EXPECT_EQ(FindRuntime(dir / "store", "Vulkan0"), "");
  dir.Write(home + "/libggml-vulkan.so", "");
  EXPECT_EQ(FindRuntime(dir / "store", "Vulkan0"), dir / home);
  EXPECT_EQ(FindRuntime(dir / "store", "CUDA0"), "");
  const std::vector<Backend> usable = {{"CUDA0"}, {"Vulkan0"}, {"CPU"}};
  EXPECT_EQ(DeviceBrokenByRuntime(dir / home, {{"CPU"}}, usable).value_or(Backend()).name,
            "Vulkan0");
  EXPECT_FALSE(DeviceBrokenByRuntime(dir / home, {{"CPU"}, {"Vulkan0"}}, usable));
}

TEST_F(Installing, TheDoctorTriesADevicesOwnBuild) {
  const auto doctor = [&](const std::string& folder) {
    return Drover({"doctor", "--config",
                   dir.Write("drover.toml",
                             absl::StrCat("[[device]]\nname = 'mine'\nllama_dir = '", dir / folder,
                                          "'\n[[model]]\nsource = 'm.gguf'\n"))});
  };
  EXPECT_THAT(doctor(Build("good")),
              testing::ContainsRegex("exit 0: .*llama_dir of mine .* drives CPU"));
  EXPECT_THAT(doctor(Build("other", "9300")),
              testing::ContainsRegex("exit 1: .*llama_dir of mine does not load: .*b9300"));
}

TEST_F(Installing, RootDoesNotLoadWhatAnotherUserCouldHavePutThere) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give a folder away";
  dir.Write("store/runtime/llama-b9222/libggml.so.0", "not a library");
  ASSERT_EQ(chown((dir / "store").c_str(), 65534, 65534), 0);
  EXPECT_THAT(Drover({"doctor"}),
              testing::AllOf(HasSubstr("exit 0"), HasSubstr("is another user's")));
  Serve(Says({"one"}));
  EXPECT_THAT(daemon().program().err(), HasSubstr("is another user's, and is not loaded"));
}

TEST(InstructionSets, OnlyThoseThatMatterAreNamed) {
  const std::vector<std::string> cpu = {"AVX", "AVX2", "AVX512"};
  const std::vector<std::string> haswell = {"SSE3", "AVX", "AVX2", "FMA"};
  EXPECT_EQ(MissingInstructionSets(cpu, {}), "AVX, AVX2 and AVX512");
  EXPECT_EQ(MissingInstructionSets(haswell, cpu), "");
  EXPECT_EQ(MissingInstructionSets(haswell, std::span(cpu).first(1)), "AVX2");
}

TEST(OfficialRelease, NeedsARecentGlibcOnArm64) {
  EXPECT_THAT(ErrorOf(CheckReleaseGlibc("arm64", "2.36")), HasSubstr("need glibc 2.38"));
  EXPECT_FALSE(CheckReleaseGlibc("arm64", "2.9").ok());
  for (const char* version : {"2.38", "2.41", "3.0"})
    EXPECT_TRUE(CheckReleaseGlibc("arm64", version).ok()) << version;
  EXPECT_TRUE(CheckReleaseGlibc("x64", "2.36").ok());
}

}  // namespace
}  // namespace drover::test
