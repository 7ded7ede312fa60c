#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tests/fuzz/targets.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

class FuzzCorpus : public testing::TestWithParam<FuzzTarget> {};

// The targets do the checking, and abort.
TEST_P(FuzzCorpus, Replays) {
  int inputs = 0;
  for (const auto& file : std::filesystem::directory_iterator(
           absl::StrCat(SOURCE_DIR "/tests/fuzz/corpus/", GetParam().name))) {
    std::cout << file.path().filename().string() << std::endl;  // NOLINT(performance-avoid-endl)
    GetParam().run(ReadFile(file.path()));
    ++inputs;
  }
  EXPECT_GT(inputs, 0);
}

INSTANTIATE_TEST_SUITE_P(All, FuzzCorpus, testing::ValuesIn(kFuzzTargets),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace drover::test
