#include <random>

#include "daemon/frontend/responses/response_store.h"
#include "daemon/frontend/responses/response_tools.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

std::shared_ptr<StoredResponse> ResponseOfSize(const std::string& id, size_t bytes) {
  return std::make_shared<StoredResponse>(id, std::string(bytes, 'x'));
}

TEST(ResponseStore, DropsTheLeastRecentlyUsedOfTheKeyThatHoldsTheMost) {
  constexpr uint64_t kLimit = 45'000;
  ResponseStore store;
  store.Put("quiet", ResponseOfSize("q", 10'000), kLimit);
  store.Put("busy", ResponseOfSize("kept", 10'000), kLimit);
  for (int i = 0; i < 20; ++i) {
    EXPECT_NE(store.Find("busy", "kept"), nullptr);
    EXPECT_TRUE(store.Put("busy", ResponseOfSize(absl::StrCat(i), 10'000), kLimit));
  }
  EXPECT_NE(store.Find("quiet", "q"), nullptr);
  EXPECT_NE(store.Find("busy", "18"), nullptr);
  EXPECT_EQ(store.Find("busy", "17"), nullptr);

  EXPECT_FALSE(store.Put("busy", ResponseOfSize("huge", kLimit), kLimit));
  EXPECT_NE(store.Find("busy", "19"), nullptr);
  EXPECT_FALSE(store.Put("busy", ResponseOfSize("off", 1), 0));
  EXPECT_EQ(store.Find("quiet", "q"), nullptr);
}

TEST(CustomInput, DecodesTheSameTextHoweverItsArgumentsAreSplit) {
  const std::string arguments = R"({"input": "a\"b\\\n\u00e9\ud83d\ude00\ud83dx\\u:\\"})";
  std::minstd_rand random(1);
  for (int round = 0; round < 200; ++round) {
    CustomInput input;
    std::string joined;
    for (size_t size = 0; size < arguments.size();) {
      size += 1 + random() % (1 + round % 9);
      joined += input.Push(std::string_view(arguments).substr(0, size));
    }
    ASSERT_EQ(joined, "a\"b\\\né😀\uFFFDx\\u:\\");
    ASSERT_EQ(input.text(), joined);
  }
}

}  // namespace
}  // namespace drover::test
