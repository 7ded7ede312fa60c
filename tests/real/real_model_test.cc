// The default model, downloaded once into the build folder. The expected ids and text are those of
// `transformers` in float32.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class RealModel : public Served {
 protected:
  void ServeReal(const std::string& quant) {
    Launch("store = '" BUILD_DIR "/tests/store'\n" + DeviceConfig() +
           ModelConfig("hf:HuggingFaceTB/SmolLM2-135M-Instruct" + quant, "context = 512"));
  }

  static v1::StreamChatRequest Greedy(const std::string& question, int max_tokens) {
    v1::StreamChatRequest request = Ask(question, max_tokens);
    request.mutable_sampling()->set_temperature(0);
    return request;
  }
};

TEST_F(RealModel, NamesParisAndStopsByItself) {
  ServeReal("");
  const Streamed reply = Stream(client(), Greedy("What is the capital of France?", 400));
  Must(reply.status);
  EXPECT_THAT(reply.text, HasSubstr("Paris"));
  EXPECT_EQ(reply.finish.reason(), v1::FINISH_REASON_STOP);
}

TEST_F(RealModel, MatchesTransformersAtF16EvenThroughAKill) {
  ServeReal(":F16");
  const v1::StreamChatRequest request = Greedy("Où est né Mozart ? 1756, 東京 🎹", 1);
  v1::TokenizeRequest tokenize;
  *tokenize.mutable_messages() = request.messages();
  EXPECT_THAT(
      Must(client().Tokenize(tokenize)).ids(),
      testing::ElementsAreArray(
          {1,    9690,  198,  2683,  359,   253,  5356, 5646, 11173, 3365, 3511, 308,   34519,
           28,   7018,  411,  407,   19712, 8182, 2,    198,  1,     4093, 198,  63,    45586,
           1264, 304,   2756, 31008, 9148,  216,  33,   39,   37,    38,   28,   17097, 247,
           126,  16736, 122,  15107, 232,   134,  2,    198,  1,     520,  9531, 198}));

  const int worker = daemon().Worker().pid();
  bool killed = false;
  const Streamed reply =
      Stream(client(), Greedy("Explain gravity to a child.", 32), [&](const Streamed& so_far) {
        if (so_far.text.size() > 20 && !std::exchange(killed, true)) kill(worker, SIGKILL);
        return true;
      });
  EXPECT_EQ(reply.text,
            "Gravity is like a big hug that pulls everything down towards you. It's like you're "
            "trying to hug your tummy, but it's hard to do because");
  EXPECT_EQ(reply.finish.resumes(), 1);
}

}  // namespace
}  // namespace drover::test
