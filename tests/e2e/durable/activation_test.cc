// Socket activation. The test holds the listening sockets, as systemd would.
#include <arpa/inet.h>
#include <grpcpp/grpcpp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "absl/strings/str_replace.h"
#include "drover/v1/inference.grpc.pb.h"
#include "lib/process/fd_passing.h"
#include "tests/e2e/durable/fixture.h"

namespace drover::test {
namespace {

// Fetches two sockets from the test, and runs the daemon with them.
constexpr const char* kActivate = R"(
import os, socket, sys
with socket.socket(socket.AF_UNIX) as test:
    test.connect(sys.argv[1])
    fds = [socket.recv_fds(test, 1, 1)[1][0] for _ in range(2)]
for number, fd in enumerate(fds, 3):
    os.dup2(fd, number)
os.execve(sys.argv[2], sys.argv[2:], os.environ | {"LISTEN_FDS": "2", "LISTEN_PID": str(os.getpid())}))";

class Activation : public Durable {
 protected:
  Activation() {
    launch = {Listen(sockets_[0]),
              Listen(sockets_[1]),
              {TEST_PYTHON, "-S", "-c", kActivate, dir / "init"}};
    sockaddr_un name{.sun_family = AF_UNIX};
    (dir / "init").copy(name.sun_path, sizeof name.sun_path - 1);
    EXPECT_EQ(bind(init_.get(), reinterpret_cast<sockaddr*>(&name), sizeof name), 0);
    listen(init_.get(), 1);
    giver_ = std::jthread([this] {
      for (Fd daemon; (daemon = Fd(accept(init_.get(), nullptr, nullptr))).valid();) {
        for (const Fd& socket : sockets_) SendWithFd(daemon.get(), "x", &socket, MSG_NOSIGNAL);
      }
    });
  }
  ~Activation() override { shutdown(init_.get(), SHUT_RDWR); }

  // Fills the only slot with a job that cannot be preempted, and queues a request behind it.
  // Returns the job's id.
  std::string QueueBehindAJob(HttpClient& http, int max_tokens) {
    v1::StreamChatRequest urgent = Ask("SLOW", 3000);
    urgent.set_priority(-1);
    std::string job = Submit(urgent);
    AwaitParts(job);
    http.Send(HttpClient::Request("POST", "/v1/chat/completions",
                                  ChatBody("SLOW", {{"max_tokens", max_tokens}}).dump()));
    WaitUntil("it is queued", [&] { return running->Worker().queued_requests() == 1; });
    return job;
  }

 private:
  static std::string Listen(Fd& held) {
    held = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int yes = 1;
    setsockopt(held.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    sockaddr_in address{AF_INET, 0, {inet_addr("127.0.0.1")}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(held.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    listen(held.get(), SOMAXCONN);
    getsockname(held.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return absl::StrCat("127.0.0.1:", ntohs(address.sin_port));
  }

  std::array<Fd, 2> sockets_;
  Fd init_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread giver_;
};

TEST_F(Activation, RestartsUnderLoadRefuseNoConnectionAndNoRequest) {
  Serve(Babbler());
  const std::string expected = Stream(client(), Ask("hi", 100)).text;
  const DaemonLaunch at = launch;
  std::array<std::atomic<int>, 4> answered{};
  const auto load = [&](size_t index, const std::function<std::string()>& ask) {
    return std::jthread([&, index, ask](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++answered[index]) ASSERT_EQ(ask(), expected) << index;
    });
  };
  const auto post = [](HttpClient& connection, bool& closes) {
    const HttpReply reply =
        connection.Post("/v1/chat/completions", ChatBody("hi", {{"max_tokens", 100}}));
    closes = reply.headers.contains("connection");
    return reply.status == 200 ? reply.json()["choices"][0]["message"]["content"].get<std::string>()
                               : absl::StrCat(reply.status, reply.body);
  };
  bool closes = false;
  bool kept_closes = true;
  std::optional<HttpClient> kept;
  const Client library(at.grpc);
  const std::array clients = {
      load(0,
           [&] {
             HttpClient fresh(at.http);
             return post(fresh, closes);
           }),
      load(1,
           [&] { return post(kept_closes || !kept ? kept.emplace(at.http) : *kept, kept_closes); }),
      // A plain stub, with a new connection each time and no retries of its own.
      load(2,
           [&] {
             grpc::ChannelArguments arguments;
             arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
             arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
             grpc::ClientContext context;
             v1::ChatResponse response;
             const grpc::Status status =
                 v1::InferenceService::Stub(
                     grpc::CreateCustomChannel(at.grpc, grpc::InsecureChannelCredentials(),
                                               arguments))
                     .Chat(&context, Whole(Ask("hi", 100)), &response);
             return status.ok() ? response.content() : status.error_message();
           }),
      load(3, [&] { return Stream(library, Ask("hi", 100)).text; })};
  for (int restarts = 0; restarts <= 4; ++restarts) {
    if (restarts > 0) Restart(SIGTERM);
    for (std::atomic<int>& count : answered) count = 0;
    WaitUntil("all are served", [&] {
      return HasFailure() ||
             std::ranges::all_of(answered, [](const auto& count) { return count > 2; });
    });
  }
}

TEST_F(Activation, ALongReplyAtARestartIsFinishedAndKeepsNoNewClientWaiting) {
  Serve(Babbler());
  Hold();
  HttpClient slow = Http();
  slow.Send(HttpClient::Request("POST", "/v1/chat/completions",
                                ChatBody("hi", {{"stream", true}}).dump()));
  AwaitHeld();
  kill(running->program().pid(), SIGTERM);
  WaitUntil("it says so", [&] { return Http().Get("/health").status == 503; });
  EXPECT_EQ(Http().Post("/tokenize", {{"content", "hi"}}).status, 200);
  Release();
  EXPECT_THAT(slow.Read().body, testing::EndsWith("[DONE]\n\n"));
  EXPECT_TRUE(running->program().Wait().ok());
}

TEST_F(Activation, AStreamThatOutlastsTheDrainGoesStraightToTheNextDaemon) {
  Serve(Babbler(), "[supervision]\ndrain_timeout = '2s'");
  std::atomic<bool> began = false;
  std::atomic<bool> restarted = false;
  int losses = 0;
  auto stream = std::async(std::launch::async, [&, own = client()] {
    return own.StreamChat(Ask("SLOW", 3000),
                          [&](const v1::StreamChatResponse& /*part*/) {
                            began = true;
                            return !restarted;
                          },
                          {.on_reconnect = [&](const absl::Status& /*error*/) { ++losses; }});
  });
  WaitUntil("it has begun", [&] { return began.load(); });
  Restart(SIGTERM);
  restarted = true;
  stream.wait();
  EXPECT_EQ(losses, 1);
}

TEST_F(Activation, JobsRunWhileARestartWaitsForAReplyAndDoNotDelayIt) {
  Serve(Babbler(), "[supervision]\ndrain_timeout = '1h'");
  const std::string long_job = Submit(Ask("SLOW", 3000));
  AwaitParts(long_job);
  std::optional<HttpClient> slow = Http();
  slow->Send(HttpClient::Request("POST", "/v1/chat/completions",
                                 ChatBody("SLOW", {{"max_tokens", 3000}}).dump()));
  WaitUntil("both run", [&] { return running->Worker().running_requests() == 2; });
  kill(running->program().pid(), SIGTERM);
  WaitUntil("it says so", [&] { return Http().Get("/health").status == 503; });
  EXPECT_EQ(AwaitEnd(Submit(Ask("hi", 2))).job().state(), v1::JOB_STATE_COMPLETED);
  slow.reset();
  EXPECT_TRUE(running->program().Wait().ok());
  Start();
  EXPECT_EQ(Job(long_job).job().state(), v1::JOB_STATE_IN_PROGRESS);
}

TEST_F(Activation, ARequestThatWaitsBehindAJobIsServedBeforeARestart) {
  Serve(Babbler(), "[supervision]\ndrain_timeout = '7s'", "slots = 1");
  HttpClient waiting = Http();
  const std::string job = QueueBehindAJob(waiting, /*max_tokens=*/20);
  kill(running->program().pid(), SIGTERM);
  EXPECT_EQ(waiting.Read().status, 200);
  EXPECT_TRUE(running->program().Wait().ok());
  Start();
  EXPECT_EQ(Job(job).job().state(), v1::JOB_STATE_IN_PROGRESS);
}

TEST_F(Activation, AJobThatARestartPausedEarlyCanStillBeWatched) {
  Serve(Babbler(), "[supervision]\ndrain_timeout = '1h'", "slots = 1");
  HttpClient waiting = Http();
  const std::string job = QueueBehindAJob(waiting, /*max_tokens=*/3000);
  kill(running->program().pid(), SIGTERM);
  WaitUntil("it has the slot", [&] { return running->Worker().queued_requests() == 0; });
  const absl::Status watched = client().WatchJob(
      Naming<v1::WatchJobRequest>(job), [](const v1::WatchJobResponse& /*part*/) { return true; },
      {.timeout = absl::Milliseconds(500), .reconnect_timeout = absl::ZeroDuration()});
  EXPECT_TRUE(absl::IsDeadlineExceeded(watched)) << watched;
}

TEST(SocketGenerator, TheUnitGetsTheConfigsNumericAddresses) {
  for (const auto& [config, expected] : std::vector<std::pair<std::string, std::string>>{
           {ReadFile(SOURCE_DIR "/config/drover.toml"), "127.0.0.1:50051 127.0.0.1:8080 "},
           {"\xEF\xBB\xBFgrpc='0.0.0.0:1' # x\r\n  \"http\" = \"[::1]:2\"\r\n",
            "0.0.0.0:1 [::1]:2 "},
           {"http = 'OFF'\n[limits]\ngrpc_connections = 5\n[[model]]\ngrpc = '1.1.1.1:1'",
            "127.0.0.1:50051 "},
           {"grpc = 'unix:/run/drover/grpc'\nhttp = 'localhost:80'", ""}}) {
    const TempDir dir;
    dir.Write("etc/drover/drover.toml", config);
    const std::string script = absl::StrReplaceAll(ReadFile(SOURCE_DIR "/systemd/drover-generator"),
                                                   {{"etc=/etc", "etc=" + dir / "etc"}});
    ASSERT_TRUE(Program({"sh", dir.Write("generator", script), dir / "out"}).Wait().ok());
    EXPECT_EQ(absl::StrReplaceAll(
                  ReadFile(dir / "out/drover.socket.d/00-addresses.conf"),
                  {{"[Socket]\nListenStream=\n", ""}, {"ListenStream=", ""}, {"\n", " "}}),
              expected);
    EXPECT_EQ(std::filesystem::exists(dir / "out/drover.service.d"), !expected.empty());
  }
}

TEST_F(Activation, ASocketAtAnotherAddressIsClosedAndTheConfiguredOneIsUsed) {
  const std::string unwanted = std::exchange(launch.http, "127.0.0.1:0");
  Serve(Babbler());
  EXPECT_THAT(running->program().err(), HasSubstr("drover.socket listens on " + unwanted));
  EXPECT_ANY_THROW(HttpClient{unwanted});
  EXPECT_EQ(Http().Get("/health").status, 200);
}

TEST_F(Activation, TheLimitOnGrpcConnectionsHolds) {
  Serve(Babbler(), "[limits]\ngrpc_connections = 1");
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const Client second(
      grpc::CreateCustomChannel(launch.grpc, grpc::InsecureChannelCredentials(), arguments));
  EXPECT_TRUE(absl::IsUnavailable(second.ListModels().status()));
  Must(client().ListModels());
}

}  // namespace
}  // namespace drover::test
