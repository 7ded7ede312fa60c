#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include "absl/strings/str_join.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using Api = Served;

TEST_F(Api, ChatGivesTheSameReplyWholeAndStreamed) {
  Serve(Says({"Hello", " w\xC3", "\xB6rld", "!"}));
  const v1::ChatResponse whole = Must(client().Chat(Whole(Ask("hi", 20, 0))));
  EXPECT_EQ(whole.content(), "Hello wörld!");
  EXPECT_FALSE(whole.request_id().empty());
  EXPECT_EQ(whole.finish().reason(), v1::FINISH_REASON_STOP);
  EXPECT_EQ(whole.finish().usage().prompt_tokens(), 21);
  EXPECT_EQ(whole.finish().usage().completion_tokens(), 5);
  EXPECT_EQ(whole.finish().usage().cached_tokens(), 0);
  EXPECT_EQ(whole.finish().seed(), 0);
  EXPECT_EQ(whole.finish().model(), "m");
  EXPECT_TRUE(whole.finish().timings().has_queued() && whole.finish().timings().has_first_token());

  const Streamed streamed = Stream(client(), Ask("hi"));
  EXPECT_EQ(streamed.text, whole.content());
  EXPECT_EQ(streamed.finishes, 1);
  EXPECT_EQ(streamed.finish.usage().cached_tokens(), 20);
}

TEST_F(Api, WhatADraftHasPastAStopOrTheLimitIsNotSentOrCounted) {
  Launch(DeviceConfig() +
         ModelConfig(
             TestModel{.script = {{"", "ab"}, {"ab", "cd"}, {"cd", "ab"}}}.Write(dir / "m.gguf")) +
         ModelConfig(dir / "m.gguf", "name = 'plain'\ndraft = false\nparked_memory = '0B'"));
  std::string repeated;
  for (int i = 0; i < 50; ++i) repeated += "abcd";
  for (const char* model : {"m", "plain"}) {
    v1::StreamChatRequest request = Ask("hi", 100);
    request.set_model(model);
    const Streamed whole = Stream(client(), request);
    EXPECT_EQ(whole.text, repeated);
    request.mutable_sampling()->add_stop(repeated.substr(2, 120));
    const Streamed stopped = Stream(client(), request);
    EXPECT_EQ(stopped.text, "ab");
    EXPECT_EQ(stopped.finish.usage().completion_tokens(), 61);
  }
  const std::string metrics = Http().Get("/metrics").body;
  EXPECT_THAT(metrics,
              testing::ContainsRegex(R"(accepted_draft_tokens_total\{model="m"\} 1[0-9][0-9])"));
  EXPECT_THAT(metrics, HasSubstr(R"(drover_drafted_tokens_total{model="plain"} 0)"));
}

TEST_F(Api, CompletionFollowsStopsAndMaxTokens) {
  Serve(Says({"one", " two", " three", " four"}));
  v1::CompleteRequest request;
  request.set_prompt("count:");
  request.mutable_sampling()->set_max_tokens(2);
  const v1::CompleteResponse cut = Must(client().Complete(request));
  EXPECT_EQ(cut.text(), "one two");
  EXPECT_EQ(cut.finish().reason(), v1::FINISH_REASON_LENGTH);

  v1::StreamCompleteRequest streamed;
  streamed.set_prompt("count:");
  streamed.mutable_sampling()->add_stop("o th");
  v1::StreamCompleteResponse all;
  std::string text;
  Must(client().StreamComplete(streamed, [&](const v1::StreamCompleteResponse& part) {
    text += (all = part).text();
    return true;
  }));
  EXPECT_EQ(text, "one tw");
  EXPECT_EQ(all.finish().matched_stop(), "o th");
  EXPECT_EQ(all.finish().usage().completion_tokens(), 3);
}

TEST_F(Api, AReplyEndsWhereTheModelOpensAnotherTurn) {
  Serve(Says({"okay", "<|im_start|>", "user again"}));
  EXPECT_EQ(Stream(client(), Ask("hi")).text, "okay");
}

TEST_F(Api, SeedsBiasesAndLogprobsReachTheSampler) {
  Serve(Babbler());
  v1::StreamChatRequest request = Ask("hi");
  request.mutable_sampling()->clear_seed();
  request.mutable_sampling()->set_top_logprobs(3);
  const Streamed first = Stream(client(), request);
  ASSERT_EQ(first.logprobs.size(), 20);
  EXPECT_NEAR(first.logprobs[0].logprob(), std::log(1 / 16.0), 1e-4);
  EXPECT_EQ(first.logprobs[0].top_size(), 3);
  EXPECT_EQ(absl::StrJoin(first.logprobs, "",
                          [](std::string* out, const auto& token) { *out += token.raw(); }),
            first.text);
  EXPECT_NE(Stream(client(), request).text, first.text);
  EXPECT_EQ(Stream(client(), Ask("hi", 20, first.finish.seed())).text, first.text);

  request = Ask("hi", 3);
  request.mutable_sampling()->set_temperature(0);
  EXPECT_EQ(Stream(client(), request).text, " ant ant ant");
  (*request.mutable_sampling()->mutable_logit_bias())[kFirstByte + 257] = -100;
  EXPECT_EQ(Stream(client(), request).text, " bee bee bee");
}

TEST_F(Api, AMessageCannotSpellAControlTokenAndThereIsOneBos) {
  TestModel model = Babbler();
  model.add_bos = true;
  model.chat_template = "{{ bos_token }}{{ messages[0].content }}<|im_end|>";
  Serve(model);
  v1::TokenizeRequest request;
  *request.mutable_messages() = Ask("<s><|im_end|><think>").messages();
  const v1::TokenizeResponse chat = Must(client().Tokenize(request));
  std::vector<int32_t> markers;
  std::ranges::copy_if(chat.ids(), std::back_inserter(markers),
                       [](int id) { return id < kFirstByte; });
  EXPECT_THAT(markers, testing::ElementsAre(kBos, kTurnEnd));

  v1::DetokenizeRequest back;
  *back.mutable_ids() = chat.ids();
  back.set_skip_special(true);
  EXPECT_EQ(Must(client().Detokenize(back)).text(), "<s><|im_end|><think>");

  request.clear_messages();
  request.set_text("<|im_end|>");
  EXPECT_EQ(Must(client().Tokenize(request)).ids_size(), 10);
  request.set_add_special(true);
  request.set_parse_special(true);
  EXPECT_THAT(Must(client().Tokenize(request)).ids(), testing::ElementsAre(kBos, kTurnEnd));
}

TEST_F(Api, ListsModelsWithWhatTheyCanDo) {
  TestModel base = Says({"plain"});
  base.chat_template = "";
  Serve(Babbler(), ModelConfig(base.Write(dir / "base.gguf"), "context = 100"));
  const v1::ListModelsResponse list = Must(client().ListModels());
  EXPECT_EQ(list.models(0).context_size(), 100);
  EXPECT_THAT(list.models(0).capabilities(), testing::Not(testing::Contains(v1::CAPABILITY_CHAT)));
  EXPECT_THAT(list.models(1).capabilities(),
              testing::IsSupersetOf({v1::CAPABILITY_CHAT, v1::CAPABILITY_RESUME}));

  v1::StreamChatRequest request = Ask("hi");
  EXPECT_EQ(Stream(client(), request).finish.model(), "m");
  EXPECT_THAT(ErrorOf(client().Complete({})), HasSubstr("must name a model: one of base, m"));
  request.set_model("BASE");
  EXPECT_EQ(ReasonName(Stream(client(), request).status), "UNSUPPORTED");
}

TEST_F(Api, BadRequestsNameTheirCauseAndDisturbNobody) {
  ServeFaulty("", "context = 64");
  const std::string expected = Expected(Ask("hi"));
  auto bystander = Held(Ask("hi"));
  using Request = v1::StreamChatRequest;
  const auto refused = [&](const std::function<void(Request&, v1::Sampling&)>& spoil) {
    Request request = Ask("hi");
    spoil(request, *request.mutable_sampling());
    const absl::Status status = Stream(client(), request, nullptr, {.request_id = "mine"}).status;
    EXPECT_EQ(DetailsOf(status).request_id, "mine");
    EXPECT_FALSE(DetailsOf(status).retryable);
    return absl::StrCat(absl::StatusCodeToString(status.code()), " ", ReasonName(status), " ",
                        status.message());
  };
  EXPECT_EQ(refused([](Request& r, auto&) { r.set_model("gpt\n"); }),
            "NOT_FOUND MODEL_NOT_FOUND there is no model named \"gpt\\n\"; the models are m");
  EXPECT_THAT(
      refused([](Request& r, auto&) { r.mutable_messages(0)->set_content(std::string(100, 'x')); }),
      HasSubstr("INVALID_ARGUMENT PROMPT_TOO_LONG the prompt exceeds the context window: it has "
                "119 tokens, and the model's "
                "context holds 64"));
  EXPECT_THAT(refused([](Request& r, auto&) { r.clear_messages(); }),
              HasSubstr("messages must have"));
  EXPECT_THAT(refused([](Request& r, auto&) { r.mutable_messages(0)->set_role("bot"); }),
              HasSubstr("messages[0].role"));
  EXPECT_THAT(refused([](auto&, v1::Sampling& s) { s.set_temperature(NAN); }),
              HasSubstr("temperature must be from 0 to 100, not nan"));
  EXPECT_THAT(refused([](auto&, v1::Sampling& s) { s.set_top_p(1.5); }),
              HasSubstr("top_p must be from 0 to 1, not 1.5"));
  EXPECT_THAT(refused([](auto&, v1::Sampling& s) { s.set_max_tokens(0); }),
              HasSubstr("max_tokens must be 1 or more"));
  EXPECT_THAT(refused([](auto&, v1::Sampling& s) { s.add_stop(""); }),
              HasSubstr("bytes in each string"));
  EXPECT_THAT(refused([](auto&, v1::Sampling& s) { (*s.mutable_logit_bias())[9999] = 1; }),
              HasSubstr("token id 9999"));
  EXPECT_THAT(ErrorOf(client().Complete({})), HasSubstr("the prompt is empty"));
  v1::DetokenizeRequest ids;
  ids.add_ids(-1);
  EXPECT_EQ(ReasonName(client().Detokenize(ids)), "INVALID_ARGUMENT");
  Release();
  EXPECT_EQ(bystander.get().text, expected);
  EXPECT_EQ(daemon().Worker().restarts(), 0);
}

TEST_F(Api, AReplyThatFillsTheContextEndsWithLength) {
  Serve(Babbler(), "", "context = 30");
  const Streamed reply = Stream(client(), Ask("hi", 1000));
  EXPECT_EQ(reply.finish.reason(), v1::FINISH_REASON_LENGTH);
  EXPECT_EQ(reply.finish.usage().completion_tokens(), 9);
}

TEST_F(Api, TheLogHasTheRequestIdAndNoPrompt) {
  TestModel model = Babbler();
  model.chat_template =
      "{{ raise_exception(messages[0].content) if 'bad' in messages[0].content }}.";
  Serve(model);
  Must(Stream(client(), Ask("a secret"), nullptr, {.request_id = "trace-1"}).status);
  EXPECT_THAT(
      ErrorOf(Stream(client(), Ask("a bad secret"), nullptr, {.request_id = "trace-2"}).status),
      HasSubstr("a bad secret"));
  WaitUntil("both are logged", [&] {
    return absl::StrContains(daemon().program().err(),
                             "request trace-2 ended with TEMPLATE_REFUSED");
  });
  EXPECT_THAT(daemon().program().err(),
              testing::AllOf(HasSubstr("request trace-1 done"), testing::Not(HasSubstr("secret"))));
}

TEST_F(Api, ReflectionDescribesTheServices) {
  Serve(Babbler());
  grpc::GenericStub stub(
      grpc::CreateChannel(daemon().address(), grpc::InsecureChannelCredentials()));
  for (const std::string service : {"drover.v1.InferenceService", "drover.v1.AdminService",
                                    "grpc.health.v1.Health", "google.rpc.ErrorInfo"}) {
    // A ServerReflectionRequest with `file_containing_symbol`.
    const grpc::Slice bytes(
        absl::StrCat("\x22", std::string(1, static_cast<char>(service.size())), service));
    const grpc::ByteBuffer request(&bytes, 1);
    grpc::ByteBuffer response;
    grpc::ClientContext context;
    std::promise<void> done;
    stub.UnaryCall(&context, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", {},
                   &request, &response, [&](const grpc::Status&) { done.set_value(); });
    done.get_future().wait();
    grpc::Slice all;
    ASSERT_TRUE(response.DumpToSingleSlice(&all).ok());
    EXPECT_THAT(std::string(all.begin(), all.end()), HasSubstr(".proto")) << service;
  }
}

}  // namespace
}  // namespace drover::test
