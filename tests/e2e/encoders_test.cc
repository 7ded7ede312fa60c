// Embedding and reranking, on tiny random models that go through the importer.
#include <numeric>
#include "lib/process/one_off.h"
#include "tests/e2e/fixtures.h"
#include "tests/support/fake_hub.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

class Encoders : public Served {
 protected:
  static v1::EmbedRequest Inputs(const std::vector<std::string>& texts) {
    v1::EmbedRequest request;
    request.set_model("embedder");
    for (const std::string& text : texts) request.add_inputs()->set_text(text);
    return request;
  }

  std::vector<float> VectorOf(const v1::EmbedRequest& request, int index = 0) {
    const v1::Embedding embedding = Must(client().Embed(request)).embeddings(index);
    return {embedding.values().begin(), embedding.values().end()};
  }

  static std::string Words(int count) {
    std::string text;
    for (int i = 0; i < count; ++i)
      absl::StrAppend(&text, std::string(1, static_cast<char>('a' + i % 26)), " ");
    return text;
  }
};

TEST_F(Encoders, AVectorDoesNotDependOnItsBatchNorOnACrash) {
  BertConfig("source", BertKind::kEmbedder);
  wire::OneOffCommand import;
  import.mutable_run_import()->set_folder(dir / "source");
  import.mutable_run_import()->set_type("F32");
  import.mutable_run_import()->set_output(dir / "embedder.gguf");
  ASSERT_TRUE(RunOneOff({.argv = {kWorker}}, import, "importing", {absl::Minutes(1)}).ok());
  Launch(FaultyProgram() + DeviceConfig() + ModelConfig(dir / "embedder.gguf") +
         ModelConfig(Says({"too"}).Write(dir / "m.gguf")));
  std::vector<std::string> texts(100);
  for (int i = 0; i < 100; ++i) texts[i] = Words(i % 29) + "word";
  daemon().WaitUntilHealthy();
  dir.Write("crash-at-step", "");
  const v1::EmbedResponse all = Must(client().Embed(Inputs(texts)));
  EXPECT_EQ(daemon().Worker().restarts(), 1);
  EXPECT_THAT(ReadFile(dir / "started"),
              testing::MatchesRegex("encode from 0\nencode from [1-9][0-9]*\n"));
  ASSERT_EQ(all.embeddings_size(), 100);
  for (int i = 0; i < 100; ++i)
    EXPECT_THAT(VectorOf(Inputs({texts[i]})),
                Pointwise(FloatNear(2e-3), all.embeddings(i).values()));
  EXPECT_THAT(VectorOf(Inputs({texts[0]})),
              testing::Not(Pointwise(FloatNear(2e-3), all.embeddings(1).values())));
  EXPECT_EQ(Http()
                .Post("/v1/chat/completions", ChatBody("hi", {{"model", "m"}}))
                .json()["choices"][0]["message"]["content"],
            "too");
}

TEST_F(Encoders, ALongInputIsRefusedUnlessItMayBeCut) {
  Launch(DeviceConfig() + BertConfig("embedder", BertKind::kEmbedder));
  v1::EmbedRequest request = Inputs({"a", Words(31)});
  const absl::Status refused = client().Embed(request).status();
  EXPECT_EQ(ReasonName(refused), "PROMPT_TOO_LONG");
  EXPECT_EQ(DetailsOf(refused).param, "inputs[1]");
  EXPECT_THAT(ErrorOf(refused), HasSubstr("33 tokens, and the limit is 32"));
  request.mutable_truncate();
  EXPECT_THAT(VectorOf(request, 1), Pointwise(FloatNear(2e-3), VectorOf(Inputs({Words(30)}))));
  HttpClient http = Http();
  EXPECT_EQ(http.Post("/v1/embeddings", {{"input", Words(99)}, {"truncate_prompt_tokens", 5}})
                .json()["usage"]["prompt_tokens"],
            5);
  EXPECT_EQ(http.Post("/v1/embeddings", {{"input", {2, 7, 3}}}).json()["data"],
            http.Post("/v1/embeddings", {{"input", "WORD"}}).json()["data"]);
  EXPECT_EQ(http.Post("/v1/embeddings", {{"input", ""}, {"dimensions", 1}})
                .json()["data"][0]["embedding"]
                .size(),
            1);
  EXPECT_EQ(http.Post("/v1/embeddings",
                      {{"input", std::vector(33, 7)}, {"truncate", true}, {"add_special", true}})
                .json()["usage"]["prompt_tokens"],
            32);
  for (const Json& bad :
       {Json{{"input", {64}}}, Json{{"input", Json::array()}},
        Json{{"input", "a"}, {"dimensions", 33}}, Json{{"input", std::vector(33, 7)}}}) {
    EXPECT_EQ(http.Post("/v1/embeddings", bad).status, 400) << bad;
  }
}

TEST_F(Encoders, IdsOfAnotherTokenizerAreRefusedOverHttp) {
  Launch(DeviceConfig() + BertConfig("embedder", BertKind::kEmbedder));
  HttpClient http = Http();
  for (const Json& foreign : {Json{7, 8}, Json::array({{15339, 1917}}), Json{2, 7}}) {
    const HttpReply reply = http.Post("/v1/embeddings", {{"input", foreign}});
    EXPECT_EQ(reply.status, 400);
    EXPECT_THAT(reply.body, HasSubstr("check_embedding_ctx_length=False"));
  }
  const Json word = http.Post("/v1/embeddings", {{"input", "word"}, {"user", "me"}}).json();
  EXPECT_EQ(word["drover"]["ignored"], Json{"user"});
  for (const Json& ids : {Json{7}, Json{2, 7, 3}})
    EXPECT_EQ(http.Post("/v1/embeddings", {{"input", ids}, {"add_special", true}}).json()["data"],
              word["data"]);
  v1::EmbedRequest bare;
  bare.add_inputs()->add_ids(7);
  EXPECT_EQ(Must(client().Embed(bare)).prompt_tokens(), 1);
}

TEST_F(Encoders, WordPieceStripsAccentsTakesHangulApartAndKeepsMarkersAsText) {
  const FakeHub hub(TinyBert(BertKind::kEmbedder));
  const Daemon served(dir, DeviceConfig() + ModelConfig("hf:acme/tiny"),
                      {"HF_ENDPOINT=" + hub.endpoint()});
  const auto ids = [&](const std::string& text, bool special = false) {
    v1::TokenizeRequest request;
    request.set_text(text);
    request.set_parse_special(special);
    request.set_add_special(special);
    const v1::TokenizeResponse response = Must(served.client().Tokenize(request));
    return std::vector<int>(response.ids().begin(), response.ids().end());
  };
  EXPECT_THAT(ids("WÖRDa\u00ADb\te\u0301 서 猫 a1"), ElementsAre(7, 11, 13, 18, 8, 9, 1, 1));
  EXPECT_THAT(ids("[SEP]"), ElementsAre(5, 46, 19, 41, 6));
  EXPECT_THAT(ids("a[SEP]", true), ElementsAre(2, 10, 3, 3));
  EXPECT_TRUE(std::filesystem::exists(dir / "store/hf/acme/tiny/default/tiny-F16.gguf"));
}

TEST_F(Encoders, RerankingSortsAndCutsTheLongerText) {
  Launch(DeviceConfig() + BertConfig("reranker", BertKind::kReranker));
  HttpClient http = Http();
  const auto score = [&](const std::string& query, const std::string& document) {
    return http
        .Post("/v1/rerank", {{"query", query}, {"documents", {document}}, {"truncate", true}})
        .json()["results"][0]["relevance_score"]
        .get<double>();
  };
  Json results =
      http.Post(
              "/v1/rerank",
              Json::parse(
                  R"({"query": "q", "documents": ["a", {"text": "b c"}, "word"], "top_n": 2, "return_documents": true})"))
          .json()["results"];
  std::vector<double> alone = {score("q", "a"), score("q", "b c"), score("q", "word")};
  std::ranges::sort(alone, std::greater());
  ASSERT_EQ(results.size(), 2);
  for (int i = 0; i < 2; ++i) {
    EXPECT_NEAR(results[i]["relevance_score"], alone[i], 1e-2);
    EXPECT_NEAR(score("q", results[i]["document"]["text"]), alone[i], 1e-2);
  }
  EXPECT_EQ(score("q", Words(99)), score("q", Words(28)));
  EXPECT_EQ(score(Words(99), Words(98)), score(Words(15), Words(14)));
  v1::RerankRequest request;
  request.add_documents(Words(30));
  EXPECT_EQ(DetailsOf(client().Rerank(request).status()).param, "documents[0]");
}

TEST_F(Encoders, CoheresRoutesScoreFromZeroToOneAndCutLongDocuments) {
  Launch(DeviceConfig() + BertConfig("reranker", BertKind::kReranker));
  const auto score = [&](const std::string& path, const std::string& document,
                         Json body = Json::object()) {
    body.update({{"query", "q"}, {"documents", {document}}});
    return Http().Post(path, body).json()["results"][0]["relevance_score"].get<double>();
  };
  const double logit = score("/v1/rerank", Words(3));
  for (const char* path : {"/rerank", "/v2/rerank"}) {
    EXPECT_NEAR(score(path, Words(3)), 1 / (1 + std::exp(-logit)), 1e-6);
    EXPECT_EQ(score(path, Words(99), {{"max_tokens_per_doc", 3}}), score(path, Words(3)));
    EXPECT_EQ(score(path, Words(99)), score(path, Words(28)));
  }
}

TEST_F(Encoders, ARequestThatAModelCanNeverServePointsOnlyToWhatWorks) {
  TestModel base = Babbler();
  base.chat_template.clear();
  Launch(DeviceConfig() + BertConfig("embedder", BertKind::kEmbedder) +
         BertConfig("reranker", BertKind::kReranker) +
         BertConfig("classifier", BertKind::kClassifier) +
         BertConfig("headless", BertKind::kHeadless) +
         ModelConfig(dir / "headless", "name = 'pooled'\npooling = 'CLS'") +
         ModelConfig(TestModel{.causal = false}.Write(dir / "acausal.gguf")) +
         ModelConfig(Babbler().Write(dir / "chat.gguf")) +
         ModelConfig(dir / "chat.gguf", "name = 'judge'\ndecide_only = true") +
         ModelConfig(dir / "chat.gguf", "name = 'last'\npooling = 'last'") +
         ModelConfig(base.Write(dir / "base.gguf")));
  const std::map<std::string, std::vector<std::string>> works = {
      {"embedder", {"/v1/embeddings"}},
      {"pooled", {"/v1/embeddings"}},
      {"last", {"/v1/embeddings"}},
      {"reranker", {"/v1/rerank"}},
      {"classifier", {"/v1/systemone"}},
      {"judge", {"/v1/systemone"}},
      {"headless", {}},
      {"acausal", {}},
      {"base", {"/v1/completions"}},
      {"chat", {"/v1/chat/completions", "/v1/completions", "/v1/systemone"}}};
  Json body = ChatBody(
      "a",
      Json::parse(
          R"({"prompt": "a", "input": "a", "query": "a", "documents": ["a"], "state": "a", "stream": true,
      "questions": {"q": {"type": "score", "criteria": ["bad", "good"]}}})"));
  for (const auto& [model, routes] : works) {
    for (const std::string route : {"/v1/chat/completions", "/v1/completions", "/v1/embeddings",
                                    "/v1/rerank", "/v1/systemone"}) {
      SCOPED_TRACE(model + route);
      body["model"] = model;
      Json sent = body;
      // These are fields of other kinds of request, which Drover does not serve.
      sent.erase(route.ends_with("completions") ? "documents" : "messages");
      const HttpReply reply = Http().Post(route, sent);
      ASSERT_EQ(reply.status, std::ranges::count(routes, route) > 0 ? 200 : 400) << reply.body;
      if (reply.status == 200) continue;
      const std::string message = reply.json()["error"]["message"];
      EXPECT_THAT(message, HasSubstr(absl::StrCat("model \"", model, "\" cannot")));
      EXPECT_THAT(message, HasSubstr(routes.empty() ? "neither a head to decide with" : routes[0]));
      if (routes.empty()) {
        EXPECT_THAT(message, testing::Not(HasSubstr("/v1")));
      }
      const bool decides_only = routes.empty() || routes[0] == "/v1/systemone";
      EXPECT_EQ(reply.json()["error"]["type"] == "decision_model_error",
                decides_only && route.ends_with("completions"));
    }
  }
  v1::StreamChatRequest chat = Ask("hi");
  chat.set_model("classifier");
  const absl::Status status = Stream(client(), chat).status;
  EXPECT_EQ(ReasonName(status), "DECISION_ONLY");
  EXPECT_THAT(ErrorOf(status), HasSubstr("through Decide"));
}

}  // namespace

}  // namespace drover::test
