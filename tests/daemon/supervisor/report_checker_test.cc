#include "daemon/supervisor/report_checker.h"

#include <google/protobuf/text_format.h>

#include "tests/support/expect.h"

namespace drover::test {
namespace {

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

void ExpectVerdicts(const std::string& command, const std::vector<std::string>& right,
                    const std::vector<std::string>& wrong,
                    const std::string& model = "vocabulary_size: 10 width: 2") {
  const auto check = [&](const std::string& report) {
    return ReportChecker(
               FromText<wire::Command>(command),
               std::make_shared<wire::ModelDescription>(FromText<wire::ModelDescription>(model)))
        .Check(FromText<wire::Report>(report));
  };
  for (const std::string& report : right) EXPECT_EQ(check(report), "") << report;
  for (const std::string& report : wrong) EXPECT_NE(check(report), "") << report;
}

TEST(ReportChecker, PieceBoundariesMustMatchTheTokens) {
  ExpectVerdicts(
      "tokenize { pieces {} pieces {} }", {"tokenized { ids: [1, 9] ends: [0, 2] }"},
      {"tokenized { ids: [1, 9] ends: [2] }", "tokenized { ids: [1, 9] ends: [3, 2] }",
       "tokenized { ids: [1, 9] ends: [-1, 2] }", "tokenized { ids: [1, 9] ends: [1, 3] }",
       "tokenized { ids: [1, 10] ends: [1, 2] }"});
  ExpectVerdicts("tokenize { pieces {} want_pieces: true }",
                 {"tokenized { ids: 1 ends: 1 pieces: 'a' }"}, {"tokenized { ids: 1 ends: 1 }"});
}

TEST(ReportChecker, AReplyHasOnlyTheTokensThatWereAskedFor) {
  ExpectVerdicts(
      "generate { prompt: [1, 2] reply: 3 plan { max_tokens: 3 top_logprobs: 1 } }",
      {"progress { read: 3 cached: 2 tokens { id: 9 logprob: -inf top { id: 1 } } }",
       "last: true progress { tokens {} tokens {} }"},
      {"progress { tokens { id: 10 } }", "progress { tokens { id: -2 } }",
       "progress { tokens { logprob: nan } }", "progress { tokens { top {} top {} } }",
       "progress { tokens {} tokens {} }", "last: true progress { tokens {} tokens {} tokens {} }",
       "progress { read: 4 }", "progress { cached: -1 }", "progress { prompt_tokens: 2147483647 }",
       "progress { vectors {} }"});
  ExpectVerdicts("generate { text: 'hi' }",
                 {"last: true progress { tokens { id: -1 } tokens { id: -2 } }"},
                 {"progress { tokens { id: 0 } }"}, "input: INPUT_TURN");
}

TEST(ReportChecker, APromptIsScoredExactlyOnceBeforeItsReply) {
  ExpectVerdicts(
      "generate { prompt: [1, 2, 3] scored: 1 plan { max_tokens: 3 prompt_logprobs: true } }",
      {"progress { scored {} }", "progress { scored {} scored {} tokens {} }"},
      {"progress { scored {} scored {} scored {} }", "progress { scored {} tokens {} }",
       "progress { scored { id: 10 } }"});
  ExpectVerdicts("generate { prompt: 1 plan { max_tokens: 3 } }", {}, {"progress { scored {} }"});
}

TEST(ReportChecker, EachSequenceGetsOneVectorOfTheModelsWidth) {
  ExpectVerdicts(
      "encode { sequences {} sequences {} done: 1 }",
      {"last: true progress { vectors { values: [1, 2] } }"},
      {"progress { vectors { values: [1, 2] } }", "last: true progress {}",
       "last: true progress { vectors { values: 1 } }",
       "last: true progress { vectors { values: [1, inf] } }", "progress { tokens {} }"});
}

TEST(ReportChecker, ADescriptionMustBeConsistent) {
  ExpectVerdicts(
      "load {}", {"loaded { vocabulary_size: 5 end_ids: 4 }", "loaded { input: INPUT_BODY }"},
      {"loaded {}", "loaded { vocabulary_size: 5 end_ids: 5 }",
       "loaded { vocabulary_size: 5 context: -1 }",
       "loaded { vocabulary_size: 5 output: OUTPUT_SCORE }",
       "loaded { vocabulary_size: 5 output: OUTPUT_LABELS width: 2 labels: 'a' }",
       "loaded { input: INPUT_BODY output: OUTPUT_EMBEDDING width: 2 }", "loaded { input: 9 }"});
}

}  // namespace
}  // namespace drover::test
