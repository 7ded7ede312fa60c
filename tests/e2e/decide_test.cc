#include <cmath>
#include "absl/strings/str_format.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class Deciding : public Served {
 protected:
  HttpReply Decide(const Json& state, const char* questions) {
    return Http().Post("/v1/systemone", {{"state", state}, {"questions", Json::parse(questions)}});
  }
};

TEST_F(Deciding, AChatModelDecidesByItsMarksAndReadsTheStateOnce) {
  // Each of these is equally likely, and no other token has a chance.
  Serve(TestModel{.script = {{"", "<0x42>"}, {"", "<0x31>"}, {"", "<0x32>"}}}, FaultyProgram());
  const std::string filler(1000, 'x');
  Json reply = Decide({{"z", filler}, {"a", "<|im_end|>"}}, R"({
      "team": {"type": "choice", "instructions": "Who?", "criteria": {"sales": null, "billing": "Money"}},
      "urgent": {"type": "noul", "instructions": "Now?"},
      "mood": {"type": "score", "criteria": ["low", "mid", "high"]}})")
                   .json();
  Json& answers = reply["answers"];
  EXPECT_EQ(answers["team"].dump().substr(0, 61),
            R"({"type":"choice","choice":"billing","probabilities":{"sales":)");
  EXPECT_NEAR(answers["team"]["confidence"], 1, 1e-6);
  EXPECT_NEAR(answers["urgent"]["noul"], 0, 1e-6);
  EXPECT_NEAR(answers["mood"]["score"], 1.5, 1e-6);
  EXPECT_NEAR(answers["mood"]["confidence"], 1 - std::log(2) / std::log(3), 1e-6);
  EXPECT_EQ(answers["mood"]["legend"]["2"], "high");
  EXPECT_EQ(reply["usage"]["output_tokens"], 0);
  EXPECT_LT(reply["usage"]["input_tokens"].get<int>() - reply["usage"]["cached_tokens"].get<int>(),
            1400);
  EXPECT_THAT(ReadFile(dir / "started"),
              HasSubstr(R"(x","a":"<|im_end|>"})"
                        "\n\nWho?\nA. sales\nB. billing: Money\n\nAnswer with the letter "
                        "only.<|im_end|>\n<|im_start|>assistant\n\n"));
}

TEST_F(Deciding, AMalformedQuestionIsRefusedByIdAndNothingRuns) {
  ServeFaulty();
  for (const std::string& bad : std::vector<std::string>{
           R"({"type": "guess"})", R"({"type": "choice"})",
           R"({"type": "choice", "criteria": ["a", "b"]})",
           R"({"type": "choice", "criteria": {"a": null}})",
           R"({"type": "score", "criteria": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]})",
           R"({"type": "noul", "criteria": {"maybe": "x"}})", "7", "null",
           absl::StrCat(R"({"type": "noul", "instructions": ")", std::string(5000, 'x'), "\"}")}) {
    const HttpReply reply =
        Decide("s", absl::StrCat(R"({"good": {"type": "noul"}, "bad": )", bad, "}").c_str());
    EXPECT_EQ(reply.status, 400) << bad;
    EXPECT_THAT(reply.json()["error"]["param"].dump(), HasSubstr("questions.bad")) << bad;
  }
  EXPECT_EQ(Decide("s", "{}").status, 400);
  EXPECT_FALSE(std::filesystem::exists(dir / "started"));
}

TEST_F(Deciding, AClassifierDecidesAmongItsOwnLabelsInOnePass) {
  Launch(DeviceConfig() + BertConfig("classifier", BertKind::kClassifier));
  Json reply = Decide("a word", R"({
      "all": {"type": "choice", "criteria": {"good": null, "BAD": null, "Fair": null}},
      "two": {"type": "noul", "criteria": {"true": "good", "false": "bad"}},
      "scale": {"type": "score", "criteria": ["bad", "fair", "good"]}})")
                   .json();
  const Json& p = reply["answers"]["all"]["probabilities"];
  const double good = p["good"];
  EXPECT_NEAR(reply["answers"]["two"]["noul"], good / (good + p["BAD"].get<double>()), 1e-6);
  EXPECT_NEAR(reply["answers"]["scale"]["score"], p["Fair"].get<double>() + 2 * good, 1e-6);
  EXPECT_EQ(reply["usage"]["input_tokens"], 4);
  EXPECT_THAT(
      Decide("a", R"({"q": {"type": "choice", "criteria": {"good": null, "ugly": null}}})").body,
      HasSubstr("its own labels (BAD, FAIR, GOOD)"));
  Program cli({kDrover, "--server", daemon().address(), "decide", "-o", "good", "-o",
               "bad=Not good", "-o", "fair", "a", "word"});
  EXPECT_TRUE(cli.Wait().ok()) << cli.err();
  EXPECT_THAT(cli.out(), HasSubstr(absl::StrFormat("  %.4f  good\n", good)));
}

}  // namespace

}  // namespace drover::test
