#include "daemon/reply/pipeline.h"

#include <random>

#include "tests/support/expect.h"
#include "text/utf8.h"

namespace drover::test {
namespace {

struct PipelineResult {
  std::string text;
  std::vector<std::string> deltas;
  std::optional<FinishReason> finish;
  std::string stop;
  int tokens;
};

// The pieces, then an end token.
PipelineResult Through(std::vector<std::string> pieces, const std::vector<std::string>& stops,
                       int max_tokens = 1000) {
  wire::Plan plan;
  plan.add_end_ids(1);
  plan.set_max_tokens(max_tokens);
  ReplyPipeline pipeline(plan, stops);
  PipelineResult result;
  pieces.emplace_back("<end>");
  for (const std::string& piece : pieces) {
    wire::Token token;
    token.set_id(&piece == &pieces.back() ? 1 : 0);
    token.set_text(piece);
    Delta delta;
    pipeline.Push(token, delta);
    result.text += result.deltas.emplace_back(delta.text);
  }
  return {result.text, result.deltas, pipeline.finish(), pipeline.matched_stop(),
          pipeline.tokens()};
}

TEST(Pipeline, AStopAcrossTokensIsNeverSentAndWhatFollowsIsNotCounted) {
  const PipelineResult result = Through({"go ", "HA", "LT", " on"}, {"HALT"});
  EXPECT_THAT(result.deltas, testing::ElementsAre("go ", "", "", "", ""));
  EXPECT_EQ(result.stop, "HALT");
  EXPECT_EQ(result.tokens, 3);
}

TEST(Pipeline, TheEarliestStopWins) {
  EXPECT_EQ(Through({"banana"}, {"ana"}).text, "b");
  EXPECT_EQ(Through({"x", "a", "b", "c", "d"}, {"bc", "abcd"}).text, "x");
  EXPECT_EQ(Through({"x", "a", "b", "c", "e"}, {"bc", "abcd"}).text, "xa");
}

TEST(Pipeline, HeldTextIsReleasedHoweverTheTurnEnds) {
  EXPECT_EQ(Through({"the ", "END"}, {"ENDING"}).text, "the END");
  const PipelineResult cut = Through({"the ", "END", "ING"}, {"ENDING"}, 2);
  EXPECT_EQ(cut.text, "the END");
  EXPECT_EQ(cut.finish, FinishReason::kLength);
}

TEST(Pipeline, AStopOnTheLastAllowedTokenIsAStop) {
  EXPECT_EQ(Through({"a", "b"}, {"b"}, 2).finish, FinishReason::kStop);
}

TEST(Pipeline, SendsWholeCharactersAndReplacesABrokenTail) {
  EXPECT_THAT(Through({"\xE2", "\x82", "\xAC", "\xE2"}, {}).deltas,
              testing::ElementsAre("", "", "€", "", "�"));
}

TEST(Pipeline, MatchesAPlainSearchHoweverTheBytesAreCut) {
  std::mt19937 random(1);
  const auto draw = [&](size_t length, size_t letters) {
    const std::vector<std::string> alphabet = {"a", "b", "€", "\xE2", "\x82"};
    std::string text;
    for (size_t i = 0; i < length; ++i) text += alphabet[random() % letters];
    return text;
  };
  for (int round = 0; round < 3000; ++round) {
    const std::string bytes = draw(random() % 24, 5);
    const std::vector<std::string> stops = {draw(2 + random() % 4, 3), draw(2 + random() % 2, 3)};
    const std::string whole = ToValidUtf8(bytes);
    const std::string expected =
        whole.substr(0, std::min(whole.find(stops[0]), whole.find(stops[1])));
    std::vector<std::string> pieces;
    for (size_t at = 0; at < bytes.size(); at += pieces.back().size())
      pieces.push_back(bytes.substr(at, 1 + random() % 4));

    const PipelineResult result = Through(pieces, stops);
    ASSERT_EQ(result.text, expected) << round;
    ASSERT_EQ(result.stop, Through({bytes}, stops).stop) << round;
    for (const std::string& delta : result.deltas) ASSERT_EQ(ToValidUtf8(delta), delta) << round;
  }
}

}  // namespace
}  // namespace drover::test
