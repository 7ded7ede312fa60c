// Real models, downloaded once into the build folder. The expected values are those of
// `transformers` in float32.
#include <boost/crc.hpp>

#include "absl/strings/str_join.h"
#include "tests/e2e/fixtures.h"
#include "tests/support/images.h"

namespace drover::test {
namespace {

class RealModel : public Served {
 protected:
  void ServeFromHub(const std::string& name) {
    Launch("store = '" BUILD_DIR "/tests/store'\n" + DeviceConfig() +
           ModelConfig("hf:" + name, "context = 512"));
    // Over gRPC, which waits out the download.
    v1::TokenizeRequest request;
    request.set_text("a");
    Must(client().Tokenize(request));
  }

  void ServeReal(const std::string& quant) {
    ServeFromHub("HuggingFaceTB/SmolLM2-135M-Instruct" + quant);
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

// tests/bench/reference/vision.py prints the expected values.
TEST_F(RealModel, SmolVlmMatchesTransformersAtF16EvenThroughKills) {
  ServeFromHub("HuggingFaceTB/SmolVLM-256M-Instruct:F16");
  const std::string pictures = SOURCE_DIR "/tests/bench/pictures.py";
  ASSERT_TRUE(Program({TEST_PYTHON, "-B", pictures, "dots", dir / "dots.png"}).Wait().ok());
  v1::StreamChatRequest request = Greedy("", 40);
  *request.mutable_messages() =
      AskAbout(ReadFile(dir / "dots.png"), "Describe this picture.").messages();

  v1::TokenizeRequest tokenize;
  *tokenize.mutable_messages() = request.messages();
  const v1::TokenizeResponse prompt = Must(client().Tokenize(tokenize));
  const std::string ids = absl::StrJoin(prompt.ids(), ",");
  boost::crc_32_type checksum;
  checksum.process_bytes(ids.data(), ids.size());
  EXPECT_EQ(prompt.ids_size(), 344);
  EXPECT_EQ(checksum.checksum(), 748697237);

  auto reply = std::async(std::launch::async, [&, killed = false]() mutable {
    return Stream(client(), request, [&](const Streamed& so_far) {
      if (so_far.text.size() > 10 && !std::exchange(killed, true))
        kill(daemon().Worker().pid(), SIGKILL);
      return true;
    });
  });
  WaitUntil("the first tile is prefilled",
            [&] { return daemon().Worker().prefilled_tokens() > 64; });
  kill(daemon().Worker().pid(), SIGKILL);
  const Streamed whole = reply.get();
  EXPECT_EQ(whole.text,
            " The image contains four purple circles. Each circle is a different shade of purple, "
            "with the color "
            "gradient varying slightly from one circle to the next. The circles are arranged in a "
            "horizontal row, with each");
  EXPECT_EQ(whole.finish.resumes(), 2);
}

TEST_F(RealModel, LogprobsAreTheSameColdPartlyCachedBatchedAndKilled) {
  const auto story = [](const std::string& hero, uint64_t seed) {
    v1::StreamChatRequest request = Ask("Write a long story about a " + hero + ".", 100, seed);
    request.mutable_sampling()->set_logprobs(true);
    return request;
  };
  const auto logprobs_of = [](const Streamed& reply) {
    std::vector<float> values(reply.logprobs.size());
    std::ranges::transform(reply.logprobs, values.begin(), &v1::TokenLogprob::logprob);
    return std::pair(reply.text, values);
  };
  const v1::StreamChatRequest request = story("lighthouse keeper", 5);
  ServeReal("");
  EXPECT_TRUE(Must(client().ListModels()).models(0).exact());
  const Streamed cold = Stream(client(), request);
  EXPECT_EQ(cold.finish.usage().cached_tokens(), 0);
  ASSERT_GT(cold.logprobs.size(), 60);

  ServeReal("");
  Stream(client(), story("cat", 1));
  const Streamed cached = Stream(client(), request);
  EXPECT_THAT(
      cached.finish.usage().cached_tokens(),
      testing::AllOf(testing::Gt(10), testing::Lt(cold.finish.usage().prompt_tokens() - 1)));
  EXPECT_EQ(logprobs_of(cached), logprobs_of(cold));

  std::vector<std::future<Streamed>> batch;
  for (const auto& one : {story("dog", 2), request, story("very old ship", 3), request})
    batch.push_back(std::async(std::launch::async, [=, this] { return Stream(client(), one); }));
  for (const int index : {1, 3}) EXPECT_EQ(logprobs_of(batch[index].get()), logprobs_of(cold));
  batch.clear();

  const int worker = daemon().Worker().pid();
  bool killed = false;
  const Streamed resumed = Stream(client(), request, [&](const Streamed& so_far) {
    if (so_far.logprobs.size() > 5 && !std::exchange(killed, true)) kill(worker, SIGKILL);
    return true;
  });
  EXPECT_EQ(resumed.finish.resumes(), 1);
  EXPECT_EQ(logprobs_of(resumed), logprobs_of(cold));
}

TEST_F(RealModel, TenBridgedTurnsReadOnlyWhatIsNew) {
  ServeReal("");
  v1::PreviousTurn previous;
  for (int turn = 0; turn < 10; ++turn) {
    v1::ChatRequest request = Whole(Greedy(absl::StrCat("What is ", turn, " + 1?"), 5 + turn));
    request.set_return_token_ids(true);
    if (turn > 0) *request.mutable_previous() = previous;
    const v1::ChatResponse reply = Must(client().Chat(request));
    // The last token of a reply was sampled but never decoded, so it is not in the KV cache.
    const int known = std::max(0, previous.prompt_ids_size() + previous.completion_ids_size() - 1);
    EXPECT_EQ(reply.finish().usage().cached_tokens(), known) << turn;
    *previous.mutable_prompt_ids() = reply.prompt_ids();
    *previous.mutable_completion_ids() = reply.completion_ids();
  }
}

TEST_F(RealModel, ThePythonExamplesRun) {
  ServeReal("");
  for (const auto& [name, says] :
       {std::pair("bridge.py", "tokens were sampled"), {"decide.py", "'billing': 0."}}) {
    Program python(
        {TEST_PYTHON, absl::StrCat(SOURCE_DIR "/client/examples/python/", name)},
        {"OPENAI_BASE_URL=http://" + daemon().http_address() + "/v1", "no_proxy=127.0.0.1"});
    EXPECT_TRUE(python.Wait().ok()) << python.err();
    EXPECT_THAT(python.out(), HasSubstr(says));
  }
}

TEST_F(RealModel, DecidesAsTransformersDoes) {
  ServeReal(":F16");
  Json reply = Http()
                   .Post("/v1/systemone", Json::parse(R"({"state": "My card was charged twice.",
      "questions": {"q": {"type": "choice", "instructions": "Which team?", "criteria": {"billing": null, "sales": null}}}})"))
                   .json();
  EXPECT_EQ(reply["usage"]["input_tokens"], 57);
  EXPECT_NEAR(reply["answers"]["q"]["probabilities"]["billing"], 0.3852, 0.01);
}

TEST_F(RealModel, EmbedsAsTransformersDoes) {
  ServeFromHub("sentence-transformers/all-MiniLM-L6-v2");
  const std::string text = "Ça coûte cher, 東京 서울 नई दिल्ली 🎉";
  EXPECT_EQ(Http().Post("/tokenize", {{"prompt", text}}).json()["tokens"],
            Json({101,   6187,  2522, 10421, 24188, 1010,  1879,  1755,  1461, 30008, 29999,
                  30014, 30022, 100,  1325,  29877, 29870, 29870, 29878, 100,  102}));
  std::vector<double> values =
      Http().Post("/v1/embeddings", {{"input", text}}).json()["data"][0]["embedding"];
  values.resize(6);
  EXPECT_THAT(values, testing::Pointwise(testing::DoubleNear(1e-3),
                                         {0.06797, 0.08720, 0.02638, -0.00824, -0.05926, 0.00684}));
}

TEST_F(RealModel, RanksAsTransformersDoes) {
  ServeFromHub("cross-encoder/ms-marco-MiniLM-L6-v2");
  v1::RerankRequest request;
  request.set_query("How many people live in Berlin?");
  request.add_documents("Berlin is well known for its museums.");
  request.add_documents(
      "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
      "kilometers.");
  request.add_documents("Zürich zählt 400 000 Einwohner.");
  const v1::RerankResponse response = Must(client().Rerank(request));
  ASSERT_EQ(response.results_size(), 3);
  EXPECT_EQ(response.results(0).index(), 1);
  for (const v1::Ranked& ranked : response.results())
    EXPECT_NEAR(ranked.score(), std::vector({-4.320, 8.607, -10.455})[ranked.index()], 0.03);
}

TEST_F(RealModel, ClassifiesAsTransformersDoes) {
  ServeFromHub("distilbert/distilbert-base-uncased-finetuned-sst-2-english");
  Json reply =
      Http()
          .Post(
              "/v1/systemone",
              Json::parse(
                  R"({"state": "Tuesday", "questions": {"q": {"type": "score", "criteria": ["negative", "positive"]}}})"))
          .json();
  EXPECT_NEAR(reply["answers"]["q"]["score"], 0.8908, 0.005);
}

}  // namespace
}  // namespace drover::test
