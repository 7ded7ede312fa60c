#include "daemon/chat/json/json.h"
#include <gmock/gmock.h>
#include "tests/support/expect.h"

namespace drover::test {
namespace {

TEST(ParseJson, BuildsWhatTheLibraryWould) {
  for (
      const char* text :
      {R"({"z": [1, -2, 0.5, {"b": null, "a": [[], {}]}], "y": "{:[\"", "z": {"k": true}, "": 18446744073709551615})",
       "[[{}]]", " 7 "}) {
    EXPECT_EQ(Must(ParseJson(text, "it")).dump(), OrderedJson::parse(text).dump());
  }
  for (const char* bad : {"", "{", "]", "[1:2]", R"({"a": 1} {)", R"("\ud8")", "1e999"}) {
    EXPECT_THAT(ErrorOf(ParseJson(bad, "it")), testing::StartsWith("it is not JSON: ")) << bad;
  }
}

TEST(ParseJson, GivesEachObjectItsSizeAtOnce) {
  const OrderedJson json = Must(ParseJson(R"({"a": [{"x": 1}], "b": 2, "c": 3})", "it"));
  EXPECT_EQ(json.get_ref<const OrderedJson::object_t&>().capacity(), 3);
  EXPECT_TRUE(ParseJson(std::string(64, '[') + std::string(64, ']'), "it").ok());
  EXPECT_THAT(ErrorOf(ParseJson(std::string(65, '['), "it")),
              testing::HasSubstr("more than 64 deep"));
}

TEST(ParseJson, HalfOfASurrogatePairBecomesTheReplacementCharacter) {
  EXPECT_EQ(Must(ParseJson(R"("\ud83d \uDE00\ud83d\ude00 \\ud83d\ud83d")", "it")),
            "\uFFFD \uFFFD\U0001F600 \\ud83d\uFFFD");
}

}  // namespace

}  // namespace drover::test
