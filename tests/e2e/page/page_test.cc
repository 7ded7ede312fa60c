// Runs each test of page_test.py, which drives the status page in headless Chromium.
#include "tests/e2e/fixtures.h"
#include "tests/support/images.h"

namespace drover::test {
namespace {

constexpr const char* kChromium = "/usr/bin/chromium";

class StatusPage : public testing::TestWithParam<const char*> {};

TEST_P(StatusPage, WorksInChromium) {
  if (!std::filesystem::exists(kChromium)) GTEST_SKIP() << "Chromium is not installed.";
  const TempDir dir;
  Says({"One", " two", " three", " <img src=x onerror=alert(1)>", " five", " six",
        " <script>alert(2)</script>", " &amp;", " end"})
      .Write(dir / "scripted.gguf");
  Babbler().Write(dir / "babbler.gguf");
  VisionModel().Write(dir / "eye.gguf");
  WriteProjector(dir / "mmproj-eye.gguf");
  dir.Write("door.png", Png(1));
  Program python({TEST_PYTHON, "-B", SOURCE_DIR "/tests/e2e/page/page_test.py", GetParam()},
                 {absl::StrCat("CHROMIUM=", kChromium), absl::StrCat("DROVERD=", kDroverd),
                  absl::StrCat("FAULTY_WORKER=", kFaultyWorker), "FAULT_DIR=" + dir.path()});
  EXPECT_TRUE(python.Wait().ok()) << python.err();
}

INSTANTIATE_TEST_SUITE_P(Page, StatusPage,
                         testing::Values("Crash", "LongReply", "Keys", "Restart", "Proxy", "Models",
                                         "Attachment"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace drover::test
