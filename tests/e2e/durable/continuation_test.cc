// Streams that are continued, on another daemon or after a restart.
#include <random>

#include "drover/state/v1/continuation.pb.h"
#include "tests/e2e/durable/fixture.h"

namespace drover::test {
namespace {

using Parts = std::vector<v1::StreamChatResponse>;

absl::StatusOr<Parts> PartsOf(const Client& client, const v1::StreamChatRequest& request) {
  Parts parts;
  absl::Status status = client.StreamChat(request, [&](const v1::StreamChatResponse& part) {
    parts.push_back(part);
    return true;
  });
  if (!status.ok()) return status;
  return parts;
}

// All that a client gets from the parts, however they were cut.
std::string Joined(const Parts& parts) {
  v1::ChatResponse whole;
  std::string calls;
  for (const v1::StreamChatResponse& part : parts) {
    *whole.mutable_content() += part.content();
    *whole.mutable_reasoning() += part.reasoning();
    for (const v1::ToolCall& call : part.tool_calls())
      absl::StrAppend(&calls, call.id(), call.name(), call.arguments());
    whole.mutable_logprobs()->MergeFrom(part.logprobs());
    whole.mutable_prompt_ids()->MergeFrom(part.prompt_ids());
    whole.mutable_completion_ids()->MergeFrom(part.completion_ids());
  }
  const v1::Finish& finish = parts.back().finish();
  return absl::StrCat(whole.SerializeAsString(), calls, finish.usage().SerializeAsString(), " ",
                      finish.reason(), " ", finish.seed(), finish.matched_stop());
}

class Continuing : public Durable {
 protected:
  // With the fault keyword SLOW, each token is a part of its own.
  Parts Original(v1::StreamChatRequest& request) {
    request.mutable_messages(0)->set_content("SLOW");
    request.mutable_sampling()->clear_seed();
    return Must(PartsOf(client(), request));
  }

  static v1::StreamChatRequest After(v1::StreamChatRequest request, const Parts& parts,
                                     size_t count) {
    for (size_t i = 0; i < count; ++i) *request.mutable_continuation() += parts[i].continuation();
    return request;
  }

  std::unique_ptr<Daemon> Other(const TestModel& model, const std::string& keys = "",
                                const std::vector<std::string>& variables = {}) {
    return std::make_unique<Daemon>(
        other_dir, DeviceConfig() + ModelConfig(model.Write(other_dir / "m.gguf"), keys),
        variables);
  }

  void ExpectEveryCutGoesOn(const Client& next, v1::StreamChatRequest request) {
    const Parts parts = Original(request);
    ASSERT_GT(parts.size(), 3);
    for (size_t cut = 1; cut < parts.size(); ++cut) {
      Parts joined(parts.begin(), parts.begin() + static_cast<ptrdiff_t>(cut));
      std::ranges::copy(Must(PartsOf(next, After(request, parts, cut))),
                        std::back_inserter(joined));
      EXPECT_EQ(Joined(joined), Joined(parts)) << cut;
      EXPECT_EQ(joined.back().finish().resumes(), 1);
    }
  }

  TempDir other_dir;
};

TEST_F(Continuing, AnotherBoxGoesOnInsideReasoningACallOrACharacter) {
  Serve(ReasoningCaller());
  const auto other = Other(ReasoningCaller());
  v1::StreamChatRequest request = Ask("", 50);
  request.add_tools()->set_name("get");
  request.mutable_tools(0)->set_parameters(R"({"type": "object"})");
  for (const bool in_pieces : {true, false}) {
    request.set_stream_arguments(in_pieces);
    request.set_return_token_ids(in_pieces);
    ExpectEveryCutGoesOn(other->client(), request);
  }
}

TEST_F(Continuing, AnotherBoxGoesOnInsideAGrammarWithTheFirstBoxsDefaultsAndDate) {
  TestModel model;
  model.chat_template = absl::StrCat("{{ strftime_now('%d %b %Y %H:%M:%S') }}", kChatMl);
  environment.emplace_back("TZ=Pacific/Kiritimati");
  Serve(model, "", "sampling.temperature = 1.5\nsampling.repeat_penalty = 1.2");
  const auto other =
      Other(model, "sampling.temperature = 0\nsampling.top_k = 2", {"TZ=Pacific/Honolulu"});
  v1::StreamChatRequest request = Ask("", 16);
  request.mutable_sampling()->set_top_logprobs(2);
  request.mutable_sampling()->add_stop("ab!");
  request.mutable_response_format()->set_regex("[ab]{5}-[0-9]{5}");
  ExpectEveryCutGoesOn(other->client(), request);
}

TEST_F(Continuing, AnotherModelOrRequestOrABrokenContinuationIsRefused) {
  Serve(Babbler());
  v1::StreamChatRequest request = Ask("", 8);
  const Parts parts = Original(request);
  const v1::StreamChatRequest good = After(request, parts, 4);
  const auto refusal = [&](const Client& at, const v1::StreamChatRequest& sent) {
    const absl::Status status = PartsOf(at, sent).status();
    return absl::StrCat(ReasonName(status), " ", DetailsOf(status).param, " ", status.message());
  };
  EXPECT_THAT(refusal(Other(TestModel())->client(), good),
              testing::MatchesRegex("CANNOT_CONTINUE continuation .*another model.*"));
  const auto with = [&](const std::function<void(v1::StreamChatRequest&)>& change) {
    v1::StreamChatRequest changed = good;
    change(changed);
    return refusal(client(), changed);
  };
  EXPECT_THAT(with([](auto& r) { r.mutable_messages(0)->set_content("x"); }),
              HasSubstr("another prompt"));
  EXPECT_THAT(with([](auto& r) { r.mutable_sampling()->set_max_tokens(3); }),
              HasSubstr("already has 4"));
  EXPECT_THAT(with([&](auto& r) { *r.mutable_continuation() += parts[5].continuation(); }),
              HasSubstr("is missing"));
  EXPECT_THAT(with([&](auto& r) { r.set_continuation(parts[1].continuation()); }),
              HasSubstr("INVALID_ARGUMENT continuation"));
  EXPECT_THAT(with([](auto& r) { r.mutable_response_format()->set_regex("z+"); }),
              HasSubstr("does not fit the grammar"));
  state::v1::Continuation forged;
  forged.add_ids(1'000'000);
  EXPECT_THAT(with([&](auto& r) { *r.mutable_continuation() += forged.SerializeAsString(); }),
              HasSubstr("token id 1000000"));
  EXPECT_THAT(running->Crashes(), testing::IsEmpty());
}

TEST_F(Continuing, NoChangedContinuationHarmsTheDaemonOrAWorker) {
  Serve(Babbler());
  v1::StreamChatRequest request = Ask("", 4);
  const Parts parts = Original(request);
  const auto other = Other(Babbler());
  std::minstd_rand random(1);
  for (int i = 0; i < 200; ++i) {
    v1::StreamChatRequest changed = After(request, parts, 2);
    std::string& bytes = *changed.mutable_continuation();
    bytes.at(random() % bytes.size()) = static_cast<char>(random());
    if (i % 4 == 0) bytes.resize(1 + random() % bytes.size());
    EXPECT_THAT(ReasonName(PartsOf(other->client(), changed)),
                testing::AnyOf("OK", "INVALID_ARGUMENT", "CANNOT_CONTINUE"));
  }
  EXPECT_THAT(other->Crashes(), testing::IsEmpty());
}

TEST_F(Continuing, TheLibraryTheCliAndThePythonExampleOutlastRestarts) {
  Serve(Babbler(), "[supervision]\ndrain_timeout = '0s'",
        "max_tokens = 30\nsampling.temperature = 0");
  Program protoc({TEST_PYTHON, "-m", "grpc_tools.protoc", absl::StrCat("-I", SOURCE_DIR, "/proto"),
                  "--python_out=" + dir.path(), "--grpc_python_out=" + dir.path(),
                  "drover/v1/inference.proto", "drover/v1/generation.proto",
                  "drover/v1/decision.proto", "drover/v1/embedding.proto"});
  ASSERT_TRUE(protoc.Wait().ok()) << protoc.err();
  const v1::StreamChatRequest request = Ask("hi", 30);
  const std::string expected = Stream(client(), request).text;
  for (const int signal : {SIGKILL, SIGTERM}) {
    for (const std::vector<std::string>& argv :
         {std::vector<std::string>{kDrover, "chat", "hi"},
          {TEST_PYTHON, "-B", SOURCE_DIR "/client/examples/python/chat.py", "hi"}}) {
      Hold();
      Program program(argv, {"DROVER_SERVER=" + running->address(), "PYTHONPATH=" + dir.path(),
                             "no_proxy=127.0.9.9"});
      WaitUntil("it has printed", [&] { return !program.out().empty() || program.HasEnded(); });
      End(signal);
      Release();
      Start();
      EXPECT_TRUE(program.Wait().ok()) << program.err();
      EXPECT_EQ(program.out(), expected + "\n");
    }
  }

  Hold();
  auto stream = std::async(std::launch::async, [&, own = client()] {
    return Stream(own, request, nullptr, {.timeout = absl::Minutes(2)});
  });
  AwaitHeld();
  auto whole = std::async(std::launch::async, [&, own = client()] {
    return own.Chat(Whole(request), {.timeout = absl::Minutes(2)});
  });
  WaitUntil("both run", [&] { return running->Worker().running_requests() == 2; });
  End(SIGKILL);
  Release();
  Start();
  const Streamed reply = stream.get();
  EXPECT_EQ(reply.text, expected);
  EXPECT_EQ(reply.finishes, 1);
  EXPECT_EQ(reply.finish.usage().completion_tokens(), 30);
  EXPECT_EQ(Must(whole.get()).content(), expected);
}

TEST_F(Continuing, TheLibraryGivesUpAtItsDeadlineAtACancelOrIfTheModelCannotResume) {
  Serve(Babbler());
  Hold();
  Canceller canceller;
  const auto lose_daemon = [&](const CallOptions& options) {
    bool ended = false;
    const auto on_part = [&](const Streamed& /*so_far*/) {
      if (!std::exchange(ended, true)) End(SIGKILL);
      return true;
    };
    return Stream(client(), Ask("hi"), on_part, options).status.code();
  };
  EXPECT_EQ(lose_daemon({.reconnect_timeout = absl::Milliseconds(200)}),
            absl::StatusCode::kUnavailable);
  Start();
  EXPECT_EQ(lose_daemon({.canceller = &canceller,
                         .on_reconnect = [&](const auto&) { canceller.Cancel(); }}),
            absl::StatusCode::kCancelled);
  Start();
  EXPECT_EQ(lose_daemon({.timeout = absl::Seconds(2)}), absl::StatusCode::kDeadlineExceeded);
  dir.Write("no-resume", "");
  Start();
  EXPECT_EQ(lose_daemon({.on_reconnect = [](const auto&) { ADD_FAILURE(); }}),
            absl::StatusCode::kUnavailable);
}

}  // namespace
}  // namespace drover::test
