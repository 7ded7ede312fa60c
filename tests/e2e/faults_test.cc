// Whatever fault a worker has, each client gets its own complete reply.
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using Faults = Served;

v1::StreamChatRequest Penalized(const std::string& text, uint64_t seed = 1) {
  v1::StreamChatRequest request = Ask(text, 30, seed);
  request.mutable_sampling()->set_frequency_penalty(0.7);
  request.mutable_sampling()->set_logprobs(true);
  return request;
}

TEST_F(Faults, GreetingsOnStdoutAndStaleFramesChangeNothing) {
  ServeFaulty();
  const std::string expected = Expected(Ask("hi"));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Stream(client(), Ask("NOISY")).text, expected);
  EXPECT_EQ(daemon().Worker().restarts(), 0);
  EXPECT_EQ(daemon().Worker().late_frames(), 3);
}

struct FaultCase {
  std::string word;
  std::string cause;
};

class OneFault : public Served, public testing::WithParamInterface<FaultCase> {};

TEST_P(OneFault, CostsTheRequestAndItsBatchMateOnlyAPause) {
  ServeFaulty(GetParam().word == "HANG" ? "[supervision]\nstall_timeout = '2s'" : "");
  const std::string expected = Expected(Penalized("hi"));
  const std::string expected_mate = Expected(Penalized("hi", 2));
  dir.Write("hold", "");
  auto mate =
      std::async(std::launch::async, [&] { return client().Chat(Whole(Penalized("mate", 2))); });
  auto stream = std::async(std::launch::async, [&] {
    return Stream(client(), Penalized(GetParam().word), nullptr, {.request_id = "r1"});
  });
  WaitUntil("both run", [&] {
    return absl::StrContains(ReadFile(dir / "started"), "mate") &&
           daemon().Worker().running_requests() == 2;
  });
  Release();

  const Streamed reply = stream.get();
  Must(reply.status);
  EXPECT_EQ(reply.text, expected);
  EXPECT_EQ(reply.finishes, 1);
  EXPECT_EQ(reply.logprobs.size(), 30);
  EXPECT_EQ(reply.finish.usage().completion_tokens(), 30);
  EXPECT_EQ(reply.finish.resumes(), 1);
  EXPECT_EQ(Must(mate.get()).content(), expected_mate);
  const v1::Crash crash = daemon().Crashes().at(0);
  EXPECT_THAT(crash.cause(), HasSubstr(GetParam().cause));
  EXPECT_THAT(crash.request_ids(), testing::Contains("r1"));
}

INSTANTIATE_TEST_SUITE_P(Faults, OneFault,
                         testing::Values(FaultCase{"CRASH", "signal 11"},
                                         FaultCase{"HANG", "made no progress for 2s"},
                                         FaultCase{"FOREIGN", "never given"},
                                         FaultCase{"GAP", "was due"},
                                         FaultCase{"OVERSIZED", "over the limit"},
                                         FaultCase{"GARBLED", "cannot be parsed"}),
                         [](const auto& test) { return test.param.word; });

TEST_F(Faults, AFrozenWorkersReplyGoesOnAtAnother) {
  ServeFaulty("[supervision]\nheartbeat_timeout = '2s'\n" + DeviceConfig("a") + DeviceConfig("b"));
  const std::string expected = Expected(Penalized("hi"));
  auto stream = Held(Penalized("hi"));
  const v1::Worker busy = daemon().Worker(daemon().Worker(0).running_requests() == 1 ? 0 : 1);
  kill(busy.pid(), SIGSTOP);
  Release();
  const Streamed reply = stream.get();
  EXPECT_EQ(reply.text, expected);
  EXPECT_NE(reply.finish.device(), busy.device());
  EXPECT_THAT(daemon().Crashes().at(0).cause(), HasSubstr("no heartbeat for 2s"));
}

TEST_F(Faults, AKillWhileThePromptIsReadChangesNothingWithRealAttention) {
  Serve(TestModel(), FaultyProgram());
  const v1::StreamChatRequest request = Ask("SLOW " + std::string(1500, 'x'), 6);
  dir.Write("hold", "");
  auto stream = std::async(std::launch::async, [&] { return Stream(client(), request); });
  WaitUntil("it runs", [&] { return !ReadFile(dir / "started").empty(); });
  kill(daemon().Worker().pid(), SIGKILL);
  Release();
  const Streamed reply = stream.get();
  EXPECT_EQ(reply.finish.resumes(), 1);
  EXPECT_EQ(reply.text, Stream(client(), request).text);
}

TEST_F(Faults, PoisonIsFailedAndItsBatchMatesAndDeviceAreNot) {
  ServeFaulty("[supervision]\nquarantine_crashes = 4");
  const std::string expected = Expected(Ask("hi", 200));
  // One kills the worker in mid-reply, and the other in the tokenizer.
  for (const char* word : {"POISON", "BAD_TEXT"}) {
    auto mate = Held(Ask("mate", 200));
    auto poison = std::async(std::launch::async, [&] {
      return Stream(client(), Ask(word), nullptr, {.request_id = word});
    });
    WaitUntil("it has arrived", [&] {
      return daemon().Worker().running_requests() != 1 || daemon().Crashes().size() > 4;
    });
    Release();
    const absl::Status status = poison.get().status;
    EXPECT_EQ(ReasonName(status), "POISON_REQUEST");
    EXPECT_FALSE(DetailsOf(status).retryable);
    EXPECT_THAT(ErrorOf(status), HasSubstr("while it ran alone"));
    EXPECT_EQ(mate.get().text, expected);
    daemon().WaitUntilHealthy();
  }
  for (const v1::Crash& crash : daemon().Crashes()) {
    EXPECT_THAT(crash.pinned_on(), testing::AnyOf("request POISON", "request BAD_TEXT"));
    EXPECT_THAT(crash.stderr_tail(), testing::Contains("the driver is on fire"));
  }
}

TEST_F(Faults, ADeviceThatDiesOnEveryRequestIsAtFaultAndFailsItsHealthCheck) {
  ServeFaulty();
  dir.Write("dying", "");
  const HttpReply reply = Http().Post("/v1/chat/completions", ChatBody("hi"));
  EXPECT_EQ(reply.status, 503);
  EXPECT_EQ(reply.json()["error"]["code"], "no_worker");
  EXPECT_EQ(Http().Get("/health").status, 503);
  EXPECT_EQ(daemon().Worker().state(), v1::WORKER_STATE_QUARANTINED);
}

TEST_F(Faults, WithoutResumingAWholeReplyIsRetriedAndAStreamEndsRetryably) {
  dir.Write("no-resume", "");
  ServeFaulty();
  const std::string expected = Expected(Ask("hi"));
  EXPECT_EQ(Must(client().Chat(Whole(Ask("CRASH")))).content(), expected);
  const Streamed cut = Stream(client(), Ask("GARBLED"));
  EXPECT_EQ(ReasonName(cut.status), "RESUME_IMPOSSIBLE");
  EXPECT_TRUE(DetailsOf(cut.status).retryable);
  EXPECT_EQ(cut.finishes, 0);
  EXPECT_TRUE(!cut.text.empty() && expected.starts_with(cut.text));
}

TEST_F(Faults, AWellFormedButWrongReportEndsTheWorkerAndNotTheDaemon) {
  // The faulty worker cannot import, so the real one does that first.
  const std::string model = DeviceConfig() + BertConfig("embedder", BertKind::kEmbedder);
  Launch(model);
  const Json body = {{"input", "BAD_ENDS"}};
  const Json expected = Http().Post("/v1/embeddings", body).json();
  Launch(FaultyProgram() + model);
  EXPECT_EQ(Http().Post("/v1/embeddings", body).json(), expected);
  EXPECT_THAT(daemon().Crashes().at(0).cause(), HasSubstr("sent a wrong report"));
}

TEST_F(Faults, AnEngineErrorIsNotBlamedOnTheRequestsGrammar) {
  ServeFaulty();
  const HttpReply failed =
      Http().Post("/v1/chat/completions", ChatBody("REFUSED", {{"grammar", R"(root ::= "a")"}}));
  EXPECT_EQ(failed.status, 500);
  EXPECT_THAT(failed.body, testing::Not(HasSubstr("secret")));
  WaitUntil("the log has the cause",
            [&] { return absl::StrContains(daemon().program().err(), "secret.gguf"); });
  const HttpReply refused =
      Http().Post("/v1/chat/completions", ChatBody("hi", {{"grammar", "root ::= ("}}));
  EXPECT_EQ(refused.status, 400);
  EXPECT_EQ(refused.json()["error"]["param"], "grammar");
}

TEST_F(Faults, ASlowDeviceIsNotAHungOne) {
  ServeFaulty("[supervision]\nstall_timeout = '2s'");
  Must(Stream(client(), Ask("SLOW " + std::string(3500, 'x'), 15)).status);
  EXPECT_EQ(daemon().Worker().restarts(), 0);
}

}  // namespace
}  // namespace drover::test
