// A vision model is a set of files: in a folder, in the config, on the hub and in the store.
#include "tests/e2e/store/fixture.h"
#include "tests/support/images.h"

namespace drover::test {
namespace {

class VisionFiles : public WithStore {
 protected:
  // "OK", or the reason why the model does not take an image.
  std::string Look(const std::string& model) const {
    v1::StreamChatRequest request = AskAbout(Png(1), "?", 2);
    request.set_model(model);
    return ReasonName(Stream(daemon->client(), request).status);
  }
  std::string ProjectorBytes() const { return ReadFile(WriteProjector(dir / "scratch")); }
};

TEST_F(VisionFiles, AProjectorIsFoundBesideItsOwnModelOrNamedOrTurnedOff) {
  const std::string seeing = VisionModel().Write(dir / "eye-Q8_0.gguf");
  const std::string blind = VisionModel().Write(dir / "text.gguf");
  const std::string projector = WriteProjector(dir / "mmproj-eye-f16.gguf");
  Launch(DeviceConfig() + ModelConfig(seeing, "name = 'found'") +
         ModelConfig(blind, "name = 'other'") +
         ModelConfig(seeing, "name = 'off'\nmmproj = 'off'") +
         ModelConfig(blind, "name = 'named'\nmmproj = 'mmproj-eye-f16.gguf'"));
  EXPECT_EQ(Look("found"), "OK");
  EXPECT_EQ(Look("other"), "UNSUPPORTED");
  EXPECT_EQ(Look("off"), "UNSUPPORTED");
  EXPECT_EQ(Look("named"), "OK");

  std::map<std::string, uint64_t> memory;
  const v1::Worker worker = daemon->Worker();
  for (const auto& model : worker.models()) memory[model.name()] = model.memory_bytes();
  EXPECT_GT(memory["found"], memory["off"] + std::filesystem::file_size(projector) + (96 << 20));

  dir.Write("drover.toml",
            "store = 'store'\n" + DeviceConfig() + ModelConfig(seeing, "name = 'off'"));
  EXPECT_EQ(Run("drover reload").code, 0);
  EXPECT_EQ(Look("off"), "OK");
  dir.Write("drover.toml",
            "store = 'store'\n" + DeviceConfig() + ModelConfig(seeing, "mmproj = 'text.gguf'"));
  EXPECT_THAT(Run("drover reload").err, HasSubstr("text.gguf is not a vision projector"));
}

TEST_F(VisionFiles, AnUnusableProjectorThatNobodyNamedLeavesTheModelServingText) {
  WriteProjector(dir / "mmproj-narrow.gguf", "idefics3", /*width=*/32);
  dir.Write("mmproj-cut.gguf", ProjectorBytes().substr(0, 5000));
  Launch(DeviceConfig() + ModelConfig(Says({"a"}).Write(dir / "narrow.gguf")) +
         ModelConfig(Says({"b"}).Write(dir / "cut.gguf")));
  EXPECT_EQ(Answer("narrow") + Answer("cut"), "ab");
  EXPECT_EQ(Look("narrow"), "UNSUPPORTED");
  EXPECT_EQ(Look("cut"), "UNSUPPORTED");
}

TEST_F(VisionFiles, APullBringsTheProjectorEvenToAModelThatWasStoredWithoutIt) {
  FakeHub::Files files = {{"tiny-Q4_K_M.gguf", Bytes(VisionModel())}};
  hub.Commit(files);
  Launch();
  ASSERT_EQ(Run("drover pull acme/tiny").code, 0);
  EXPECT_EQ(Look("tiny"), "UNSUPPORTED");

  files["mmproj-F32.gguf"] = "not this one";
  files["mmproj-F16.gguf"] = ProjectorBytes();
  hub.Commit(files);
  ASSERT_EQ(Run("drover pull acme/tiny").code, 0);
  EXPECT_THAT(FilesIn("store/hf/acme/tiny/Q4_K_M"),
              testing::IsSupersetOf({"mmproj.gguf", "tiny-Q4_K_M.gguf"}));
  EXPECT_EQ(Look("tiny"), "OK");
  ASSERT_EQ(Run("drover pull acme/tiny").code, 0);
  EXPECT_THAT(hub.downloads(), testing::ElementsAre("tiny-Q4_K_M.gguf@0", "mmproj-F16.gguf@0"));
  EXPECT_THAT(ServedNames(), testing::ElementsAre("tiny"));
  EXPECT_EQ(Run("drover rm tiny").code, 0);
  EXPECT_THAT(FilesIn("store/hf"), testing::IsEmpty());
}

}  // namespace
}  // namespace drover::test
