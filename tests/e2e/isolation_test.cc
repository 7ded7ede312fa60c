// One client, or a stuck reader of the log, must not stop the others or learn their prompts.
#include <fcntl.h>
#include <sys/stat.h>

#include <list>

#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using Isolation = Served;

TEST_F(Isolation, AnUrgentRequestTakesTheSlotOfAStreamThatGoesOnUnchanged) {
  ServeFaulty("", "slots = 1");
  const std::string expected = Expected(Ask(""));
  auto held = Held(Ask("hi"));
  v1::StreamChatRequest urgent = Ask("now", 2);
  urgent.set_priority(-1);
  Must(Stream(client(), urgent).status);
  EXPECT_EQ(
      Http()
          .Post("/v1/chat/completions", ChatBody("now", {{"priority", -1}, {"max_tokens", 2}}))
          .status,
      200);
  Release();
  EXPECT_EQ(held.get().text, expected);
  EXPECT_THAT(Http().Get("/metrics").body, HasSubstr("preemptions_total{model=\"m\"} 2\n"));
}

TEST_F(Isolation, AOneTokenRequestPassesACallWithManyChoices) {
  ServeFaulty();
  dir.Write("hold", "");
  HttpClient many = Http();
  many.Send(
      HttpClient::Request("POST", "/v1/chat/completions", ChatBody("hi", {{"n", 128}}).dump()));
  WaitUntil("the slots are taken", [&] { return daemon().Worker().running_requests() == 4; });
  auto quick = std::async(std::launch::async, [&] { return Stream(client(), Ask("quick", 1)); });
  WaitUntil("it has a slot", [&] { return absl::StrContains(ReadFile(dir / "started"), "quick"); });
  Release();
  Must(quick.get().status);
  EXPECT_EQ(many.Read().json()["choices"].size(), 128);
}

TEST_F(Isolation, AHugePromptIsRefusedWithoutBeingCounted) {
  Serve(Babbler());
  const std::string huge(7'000'000, 'a');
  for (const auto& [route, body, param] :
       {std::tuple("/v1/completions", Json{{"prompt", huge}}, "prompt"),
        {"/v1/chat/completions", ChatBody(huge), "messages"}}) {
    const Json error = Http().Post(route, body).json()["error"];
    EXPECT_EQ(error["code"], "context_length_exceeded");
    EXPECT_EQ(error["param"], param);
    EXPECT_THAT(error["message"].get<std::string>(), HasSubstr("more than 4096 tokens"));
  }
}

TEST_F(Isolation, AGrammarThatIsInvalidOrTooAmbiguousFailsOnlyItsRequestAndIsNotLogged) {
  Serve(Babbler());
  v1::StreamChatRequest request = Ask("hi", 3000);
  request.mutable_response_format()->set_grammar("root ::= zebra");
  EXPECT_THAT(ErrorOf(Stream(client(), request).status), HasSubstr("line 1, column 10"));
  request.mutable_response_format()->set_grammar(
      "root ::= zebra \"!\"\nzebra ::= [ a-z] zebra zebra zebra | \"\"");
  const absl::Status status = Stream(client(), request).status;
  EXPECT_EQ(ReasonName(status), "INVALID_ARGUMENT");
  EXPECT_THAT(ErrorOf(status), HasSubstr("too ambiguous"));
  EXPECT_EQ(daemon().Worker().restarts(), 0);
  EXPECT_THAT(daemon().program().err(), testing::Not(HasSubstr("zebra")));
}

TEST_F(Isolation, ThePrefixCacheIsSharedOnlyWithinOneKeyAndSalt) {
  dir.Write("keys", "inference alice-0123456789abcdef\ninference bob-0123456789abcdef\n");
  Launch("keys_file = 'keys'\n" + DeviceConfig() + ModelConfig(Babbler().Write(dir / "m.gguf")));
  const auto hits = [&](const std::string& user, const Json& more = Json::object()) {
    const Json reply =
        Http()
            .Post("/v1/chat/completions", ChatBody("My PIN is 1234, and it is a secret.", more),
                  "Authorization: Bearer " + user + "-0123456789abcdef\r\n")
            .json();
    return reply.at("usage").at("prompt_tokens_details").at("cached_tokens") > 0;
  };
  for (const auto& [user, more] : {std::pair("alice", Json::object()),
                                   {"bob", Json::object()},
                                   {"alice", {{"cache_salt", "a"}}},
                                   {"alice", {{"cache_salt", "b"}}},
                                   {"bob", {{"cache_salt", "a"}}}}) {
    EXPECT_FALSE(hits(user, {{"cache_prompt", false}}));
    EXPECT_FALSE(hits(user, more)) << user << more;
    EXPECT_TRUE(hits(user, more)) << user << more;
  }
  const auto grpc_hits = [&](const std::string& salt) {
    v1::StreamChatRequest request = Ask("My PIN is 1234, and it is a secret.");
    request.mutable_cache()->set_salt(salt);
    const Client bob(daemon().address(), {.api_key = "bob-0123456789abcdef"});
    return Must(bob.Chat(Whole(request))).finish().usage().cached_tokens() > 0;
  };
  EXPECT_TRUE(grpc_hits("a"));
  EXPECT_FALSE(grpc_hits("b"));
}

TEST_F(Isolation, IdleGrpcConnectionsCannotKeepAWorkerFromRestarting) {
  Program limited({"sh", "-c", "ulimit -n 200; exec \"$@\"", "sh", kDroverd, "--grpc",
                   "127.0.0.1:0", "--http", "127.0.0.1:0", "--config",
                   dir.Write("drover.toml", "store = 'store'\n" + DeviceConfig() +
                                                ModelConfig(Says({"hi"}).Write(dir / "m.gguf")))});
  const std::string grpc = AwaitAddress(limited, "is listening on ");
  const std::string http = AwaitAddress(limited, "HTTP is served on ");
  const auto answers = [&] {
    return HttpClient(http).Post("/v1/chat/completions", ChatBody("hi")).status == 200;
  };
  ASSERT_TRUE(answers());
  std::list<HttpClient> idle;
  for (int i = 0; i < 300; ++i)
    idle.emplace_back(grpc).Send(
        std::string_view("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", 33));
  kill(HttpClient(http).Get("/admin/workers").json()["workers"][0]["pid"], SIGKILL);
  EXPECT_TRUE(answers());
  idle.clear();
  WaitUntil("a new connection is served", [&] { return Client(grpc).ListModels().ok(); });
}

TEST_F(Isolation, ALogThatNobodyReadsStopsNeitherRequestsNorAShutdown) {
  ASSERT_EQ(mkfifo((dir / "log").c_str(), 0600), 0);
  const Fd log(open((dir / "log").c_str(), O_RDWR | O_CLOEXEC));
  Program blocked({"sh", "-c", "exec \"$@\" 2>" + dir / "log", "sh", kDroverd, "--grpc",
                   "127.0.0.1:0", "--http", "127.0.0.1:0", "--config",
                   dir.Write("drover.toml", "store = 'store'\n" + DeviceConfig() +
                                                ModelConfig(Says({"hi"}).Write(dir / "m.gguf")))});
  WaitUntil("it serves", [&] { return absl::StrContains(blocked.out(), "/v1"); });
  const std::string banner = blocked.out();
  const size_t start = banner.find("127.0.0.1", banner.find("base URL"));
  HttpClient http(banner.substr(start, banner.find("/v1") - start));
  // Each logs a line.
  for (int i = 0; i < 5500; ++i)
    ASSERT_EQ(http.Post("/tokenize", {{"content", "a"}, {"model", "none"}}).status, 404);
  EXPECT_EQ(http.Get("/livez").status, 200);
  EXPECT_THAT(http.Get("/metrics").body,
              testing::ContainsRegex("\ndrover_log_lines_dropped_total [1-9]"));
  kill(blocked.pid(), SIGTERM);
  EXPECT_TRUE(blocked.Wait().ok());
}

}  // namespace
}  // namespace drover::test
