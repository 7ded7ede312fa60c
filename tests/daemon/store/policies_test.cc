// Which of the hub's files to download, and when to try again.
#include "daemon/store/retry.h"
#include "daemon/store/selection.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> Selected(const std::vector<std::string>& names, const std::string& quant) {
  std::vector<HubFile> files;
  files.reserve(names.size());
  for (const std::string& name : names) files.push_back({name, 1});
  const absl::StatusOr<Selection> selection = SelectFiles(files, quant);
  if (!selection.ok()) return {ErrorOf(selection)};
  std::vector<std::string> paths;
  for (const HubFile& file : selection->weights) paths.push_back(file.path);
  return paths;
}

TEST(Selection, TakesTheNamedQuantizationOrASensibleOne) {
  const std::vector<std::string> names = {"mmproj-Q4_K_M.gguf",
                                          "M-IQ4_XS.gguf",
                                          "m-q4_k_m.gguf",
                                          "M-UD-Q4_K_M.gguf",
                                          "m.fp16.gguf",
                                          "Q8_0/Qwen3-Q8_0-00002-of-00002.gguf",
                                          "Q8_0/Qwen3-Q8_0-00001-of-00002.gguf"};
  EXPECT_THAT(Selected(names, ""), ElementsAre("m-q4_k_m.gguf"));
  EXPECT_THAT(Selected(names, "F16"), ElementsAre("m.fp16.gguf"));
  EXPECT_THAT(Selected(names, "Q8_0"), ElementsAre(names[6], names[5]));
  EXPECT_THAT(Selected(names, "Q4_K"),
              ElementsAre("the repository has no Q4_K; it has F16, IQ4_XS, Q4_K_M, Q8_0"));
  EXPECT_THAT(Selected({"model.gguf"}, ""), ElementsAre("model.gguf"));
  EXPECT_THAT(Selected({"pytorch_model.bin"}, ""),
              ElementsAre(HasSubstr("neither GGUF files nor safetensors")));
}

TEST(Selection, FindsAQuantizationWithAPrefixOrAWholeName) {
  const std::vector<std::string> names = {"M-Q4_K_M.gguf", "M-UD-Q4_K_M.gguf", "M-UD-Q4_K_XL.gguf",
                                          "UD-Q8_K_XL/M-UD-Q8_K_XL-00001-of-00001.gguf",
                                          "M-MTP-Q2_K.gguf"};
  EXPECT_THAT(Selected(names, "UD-Q4_K_XL"), ElementsAre(names[2]));
  EXPECT_THAT(Selected(names, "Q4_K_XL"), ElementsAre(names[2]));
  EXPECT_THAT(Selected(names, "UD-Q4_K_M"), ElementsAre(names[1]));
  EXPECT_THAT(Selected(names, "M-UD-Q8_K_XL"), ElementsAre(names[3]));
  EXPECT_THAT(Selected(names, "Q2_K"), ElementsAre(names[4]));
  EXPECT_THAT(Selected({"m-Q8_0.gguf", "v2/m-Q8_0.gguf"}, "V2-M-Q8_0"),
              ElementsAre("v2/m-Q8_0.gguf"));
}

TEST(Selection, NeverTakesADraftModel) {
  for (const std::string draft : {"mtp-", "eagle3-", "dflash-", "drafts/DSpark-"}) {
    const std::vector<std::string> names = {"gpt-oss-20b-MXFP4.gguf",
                                            draft + "gpt-oss-20b-Q8_0.gguf",
                                            draft + "gpt-oss-20b-Q4_K_M.gguf"};
    EXPECT_THAT(Selected(names, "Q8_0"), ElementsAre("the repository has no Q8_0; it has MXFP4"));
    EXPECT_THAT(Selected(names, ""), ElementsAre(names[0]));
  }
}

TEST(Retry, WaitsAsLongAsTheHubAsksWithinLimits) {
  const auto asked = [](int status, const char* rate_limit, int retry_after) {
    return RequestedWait(
        {.status = status, .rate_limit = rate_limit, .retry_after = absl::Seconds(retry_after)});
  };
  EXPECT_EQ(asked(429, R"("api";r=0;t=55)", 0), absl::Seconds(55));
  EXPECT_EQ(asked(429, R"("a";r=7;t=200, "b"; r=0; t=9)", 3), absl::Seconds(9));
  EXPECT_EQ(asked(503, R"("api";r=400;t=55)", 2), absl::Seconds(2));
  EXPECT_EQ(asked(500, "r=0;t=soon", 0), absl::ZeroDuration());
  EXPECT_EQ(asked(400, "", 5), std::nullopt);
  const absl::Duration second = absl::Seconds(1);
  EXPECT_EQ(RetryDelay(1, {}, second, 0), second);
  EXPECT_EQ(RetryDelay(5, {}, second, 1), 20 * second);
  EXPECT_EQ(RetryDelay(1, 300 * second, second, 0), 300 * second);
  EXPECT_EQ(RetryDelay(6, {}, second, 0), std::nullopt);
  EXPECT_EQ(RetryDelay(1, absl::Hours(1), second, 0), std::nullopt);
}

}  // namespace
}  // namespace drover::test
