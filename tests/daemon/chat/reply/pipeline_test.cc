#include "daemon/chat/reply/pipeline.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "lib/text/utf8.h"
#include "tests/support/expect.h"
#include "tests/support/replies.h"

namespace drover::test {
namespace {

struct PipelineResult {
  std::string text;
  std::string reasoning;
  std::vector<std::string> deltas;
  v1::Finish end;
  v1::FinishReason finish;
  std::string stop;
  int tokens;
};

wire::Plan PlanOf(int max_tokens = 1000) {
  wire::Plan plan;
  plan.add_end_ids(1);
  plan.set_max_tokens(max_tokens);
  return plan;
}

// The pieces, then an end token.
PipelineResult Piped(std::vector<std::string> pieces, const ReplyRules& rules,
                     const wire::Plan& plan = PlanOf()) {
  ReplyPipeline pipeline(plan, rules);
  PipelineResult result;
  pieces.emplace_back("<end>");
  for (const std::string& piece : pieces) {
    wire::Token token;
    token.set_id(&piece == &pieces.back() ? 1 : 0);
    token.set_text(piece);
    Delta delta;
    pipeline.Push(token, delta);
    result.text += result.deltas.emplace_back(delta.text);
    result.reasoning += delta.reasoning;
    for (const v1::ToolCall& call : delta.calls)
      absl::StrAppend(&result.reasoning, "|", call.index(), call.name(), call.arguments());
  }
  pipeline.Describe(result.end);
  result.finish = result.end.reason();
  result.stop = result.end.matched_stop();
  result.tokens = pipeline.tokens();
  return result;
}

PipelineResult Through(const std::vector<std::string>& pieces,
                       const std::vector<std::string>& stops, int max_tokens = 1000) {
  return Piped(
      pieces,
      {.stops = stops, .syntax = SampleFormats().at("hermes"), .start = ReplyStart::kMayReason},
      PlanOf(max_tokens));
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
  EXPECT_EQ(cut.finish, v1::FINISH_REASON_LENGTH);
}

TEST(Pipeline, AStopOnTheLastAllowedTokenIsAStop) {
  EXPECT_EQ(Through({"a", "b"}, {"b"}, 2).finish, v1::FINISH_REASON_STOP);
}

TEST(Pipeline, SendsWholeCharactersAndReplacesABrokenTail) {
  EXPECT_THAT(Through({"\xE2", "\x82", "\xAC", "\xE2"}, {}).deltas,
              testing::ElementsAre("", "", "€", "", "�"));
}

TEST(Reasoning, StopsSeeOnlyTheAnswer) {
  const PipelineResult result =
      Through({"<think>", "1. 2. 3. go", "</think>", "2. b ", "3.", " c"}, {"3."});
  EXPECT_EQ(result.reasoning, "1. 2. 3. go");
  EXPECT_EQ(result.text, "2. b ");
  EXPECT_EQ(result.end.usage().reasoning_tokens(), 1);
  for (const std::string stop :
       {"3.", "\n\n", ".", "**", "•", "</li>", "```", "In conclusion", "The", "I", "A", ",", "}"}) {
    const PipelineResult one =
        Through({"<think>", "x" + stop + "y", "</think>\n\n", "z" + stop + "w"}, {stop});
    EXPECT_EQ(one.reasoning + "|" + one.text + "|" + one.stop,
              absl::StrCat("x", stop, "y|z|", stop));
  }
}

TEST(Reasoning, StartsInThePromptOrAtTheVeryStartOrNotAtAll) {
  const PipelineResult opened =
      Piped({"x\n", "</think>", "\n\n", "y"},
            {.syntax = SampleFormats().at("hermes"), .start = ReplyStart::kInReasoning});
  EXPECT_EQ(opened.reasoning + "|" + opened.text, "x|y");
  EXPECT_EQ(Through({" a ", "<think>", "b", "</think>"}, {}).text, " a <think>b</think>");
  EXPECT_EQ(Through({"<thi"}, {}).text, "<thi");
}

TEST(Reasoning, ATurnThatEndsInsideItSaysSo) {
  const PipelineResult cut = Through({"<think>", "a </th"}, {});
  EXPECT_EQ(cut.reasoning + "|" + cut.text, "a </th|");
  EXPECT_TRUE(cut.end.reasoning_cut());
  EXPECT_FALSE(Through({"<think>", "a", "</think>"}, {}).end.reasoning_cut());
}

TEST(LeakedRoles, AreCutOnlyOnRequestAndInStreamsToo) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {" \nAssistant: Hi \nHuman: more", "Hi"},
      {"User: User: x\nUser:", "User: x"},
      {"a Human: b ", "a Human: b"},
      {"a<|im_end|>b", "a"},
      {"a </s>", "a"},
      {"a<|endoftext|>", "a"},
      {"clean\n text", "clean\n text"},
      {" \n", ""},
      {"Human:", ""},
      {"<|im_start|>", ""},
      {"Use", "Use"}};
  for (const auto& [said, kept] : cases) {
    std::vector<std::string> bytes;
    for (const char byte : said) bytes.emplace_back(1, byte);
    EXPECT_EQ(Piped({said}, {.trim_role_markers = true}).text, kept);
    EXPECT_EQ(Piped(bytes, {.trim_role_markers = true}).text, kept);
    EXPECT_EQ(Piped(bytes, {}).text, said);
  }
}

TEST(Pipeline, NoStageDependsOnHowTheBytesAreCut) {
  const std::vector<std::string> words = {"<think>",
                                          "</think>",
                                          "<tool_call>",
                                          "</tool_call>",
                                          R"({"name": "f", "arguments": {"a": "é"}})",
                                          "\n",
                                          " ",
                                          "Human:",
                                          "stop",
                                          "x",
                                          "\xE2",
                                          "<",
                                          "[TOOL_CALLS]",
                                          "f[ARGS]{}",
                                          "<function=f></function>",
                                          "f",
                                          "<|python_tag|>",
                                          "<|channel|>final<|message|>",
                                          "<|end|><|start|>assistant",
                                          "<|text|>",
                                          "<|done|>",
                                          "[f()]"};
  std::mt19937 random(2);
  int with_calls = 0;
  for (int round = 0; round < 20'000; ++round) {
    const auto format = std::next(SampleFormats().begin(), static_cast<int>(random() % 8));
    const ReplyRules rules{
        .stops = {"stop", "x\n"},
        .trim_role_markers = random() % 3 == 0,
        .syntax = format->second,
        .start = random() % 5 == 0 ? ReplyStart::kInReasoning : ReplyStart::kMayReason,
        .tools = {{"f"}},
        .one_call = random() % 4 == 0,
        .unconstrained = true};
    std::string said;
    for (size_t count = random() % 9; count > 0; --count) said += words[random() % words.size()];
    std::vector<std::string> pieces;
    for (size_t at = 0; at < said.size(); at += pieces.back().size())
      pieces.push_back(said.substr(at, 1 + random() % 9));
    const PipelineResult whole = Piped({said}, rules);
    const PipelineResult cut = Piped(pieces, rules);
    ASSERT_EQ(std::tie(cut.text, cut.reasoning, cut.finish, cut.stop),
              std::tie(whole.text, whole.reasoning, whole.finish, whole.stop))
        << round << said;
    with_calls += whole.finish == v1::FINISH_REASON_TOOL_CALLS ? 1 : 0;
  }
  EXPECT_GT(with_calls, 50);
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
