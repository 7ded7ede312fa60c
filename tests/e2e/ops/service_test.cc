// Tests the integration with systemd, Prometheus and a load balancer.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lib/process/proc.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

// The test's own end of sd_notify.
class Notices {
 public:
  explicit Notices(const std::string& path)
      : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    sockaddr_un name{.sun_family = AF_UNIX};
    path.copy(name.sun_path, sizeof name.sun_path - 1);
    EXPECT_EQ(bind(socket_.get(), reinterpret_cast<sockaddr*>(&name), sizeof name), 0);
  }

  // All up to the next that has `text`.
  std::string Until(const std::string& text) {
    std::string all;
    WaitUntil(text, [&] {
      std::array<char, 4096> buffer;
      for (ssize_t size = 0; !absl::StrContains(all, text) &&
                             (size = read(socket_.get(), buffer.data(), buffer.size())) > 0;)
        all.append(buffer.data(), size).append("\n");
      return absl::StrContains(all, text);
    });
    return all;
  }

 private:
  Fd socket_;
};

using Service = Served;

TEST_F(Service, SystemdHearsOfTheStartTheWatchdogAReloadAndTheStop) {
  Notices notices(dir / "notify");
  Daemon served(dir, DeviceConfig() + ModelConfig(Babbler().Write(dir / "m.gguf")),
                {"NOTIFY_SOCKET=" + dir / "notify", "WATCHDOG_USEC=400000"});
  EXPECT_THAT(notices.Until("READY=1"),
              testing::AllOf(HasSubstr("EXTEND_TIMEOUT_USEC="), HasSubstr("STATUS=Starting"),
                             HasSubstr("STATUS=Healthy: 1 of 1 models in service; cpu0 ready\n")));
  EXPECT_TRUE(Must(served.client().ListWorkers()).healthy());
  for (int i = 0; i < 3; ++i) EXPECT_EQ(notices.Until("WATCHDOG=1"), "WATCHDOG=1\n");
  kill(served.program().pid(), SIGHUP);
  EXPECT_THAT(notices.Until("READY=1"), HasSubstr("RELOADING=1\nMONOTONIC_USEC="));
  kill(served.Worker().pid(), SIGKILL);
  EXPECT_THAT(notices.Until("STATUS=Healthy"), HasSubstr("STATUS=Degraded"));
  kill(served.program().pid(), SIGTERM);
  notices.Until("STOPPING=1");
  EXPECT_TRUE(served.program().Wait().ok());
}

TEST_F(Service, WithNoDeviceOrNoModelItComesUpDegradedAndKeepsTrying) {
  for (const bool has_device : {false, true}) {
    const std::string path = dir / absl::StrCat("notify", has_device);
    Notices notices(path);
    const std::string model = has_device ? dir / "later.gguf" : Babbler().Write(dir / "m.gguf");
    const Daemon served(dir,
                        "[supervision]\nquarantine_retry = '100ms'\n" +
                            DeviceConfig("d", has_device ? "" : "backend = 'Vulkan9'") +
                            ModelConfig(model),
                        {"NOTIFY_SOCKET=" + path});
    EXPECT_THAT(notices.Until("READY=1"), HasSubstr("STATUS=Degraded: 0 of 1"));
    EXPECT_FALSE(Must(served.client().ListWorkers()).healthy());
    if (!has_device) continue;
    std::filesystem::rename(dir / "m.gguf", model);
    notices.Until("STATUS=Healthy");
  }
}

TEST_F(Service, TheJournalGetsPriorities) {
  const char* script =
      R"sh(JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$0" --store "$1" --grpc 127.0.0.1:0 --http off --model nope.gguf)sh";
  Program program({"sh", "-c", script, kDroverd, dir / "store"});
  program.Wait();
  EXPECT_THAT(program.err(), testing::AllOf(HasSubstr("<6>droverd 0"),
                                            HasSubstr("\n<3>there is no model to serve")));
}

TEST_F(Service, MetricsCountWhatHappened) {
  ServeFaulty("", "name = 'm\"x'");
  Must(Stream(client(), Ask("CRASH")).status);
  Must(Stream(client(), Ask("CRASH")).status);
  Http().Post("/v1/chat/completions", ChatBody("hi", {{"model", "a client's own text"}}));
  auto held = Held(Ask("hi"));
  const std::string text = Http().Get("/metrics").body;
  Release();
  held.get();
  for (const char* line :
       {R"(requests_total{model="m\"x",outcome="ok"} 2)",
        R"(requests_total{model="",outcome="model_not_found"} 1)",
        R"(resumes_total{model="m\"x"} 1)", R"(prompt_tokens_total{model="m\"x"} 69)",
        R"(time_to_first_token_seconds_count{model="m\"x"} 3)",
        R"(queue_wait_seconds_count{model="m\"x"} 3)", R"(requests_running{model="m\"x"} 1)",
        R"(requests_waiting{model="m\"x"} 0)", R"(worker_restarts_total{device="cpu0"} 1)",
        R"(worker_state{device="cpu0",state="ready"} 1)"}) {
    EXPECT_THAT(text, HasSubstr(absl::StrCat("\ndrover_", line, "\n")));
  }
  const std::string manual = ReadFile(SOURCE_DIR "/docs/monitoring.md");
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (!line.starts_with("# TYPE drover_")) continue;
    EXPECT_THAT(manual, HasSubstr(absl::StrCat("`", line.substr(14, line.rfind(' ') - 14), "`")));
  }
}

// An address that was free a moment ago, for programs that cannot say which port they took.
std::string FreeAddress(const char* host) {
  const Fd fd(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{AF_INET, 0, {inet_addr(host)}};
  socklen_t size = sizeof address;
  EXPECT_EQ(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return absl::StrCat(host, ":", ntohs(address.sin_port));
}

TEST_F(Service, BehindHaproxyARestartFailsNoRequestAndAKillNoStream) {
  if (!std::filesystem::exists("/usr/sbin/haproxy")) GTEST_SKIP() << "HAProxy is not installed.";
  // Other tests take no ports on these hosts, so a restart finds its own again.
  const std::array http = {FreeAddress("127.0.9.1"), FreeAddress("127.0.9.2")};
  const std::array grpc = {FreeAddress("127.0.9.3"), FreeAddress("127.0.9.4")};
  std::array<std::unique_ptr<Program>, 2> boxes;
  Babbler().Write(dir / "m.gguf");
  const auto start = [&](int box) {
    const std::string config = "store = 'store'\n[supervision]\nshutdown_delay = '2s'\n" +
                               DeviceConfig(absl::StrCat("box", box)) + ModelConfig("m.gguf");
    boxes[box] = std::make_unique<Program>(
        std::vector<std::string>{kDroverd, "--grpc", grpc[box], "--http", http[box], "--config",
                                 dir.Write(absl::StrCat(box, ".toml"), config)});
    WaitUntil("it serves", [&] { return absl::StrContains(boxes[box]->out(), "is serving"); });
  };
  start(0);
  start(1);
  const std::string front = FreeAddress("127.0.0.1");
  const auto check = [&](int box) {
    return absl::StrCat(grpc[box], " proto h2 addr ",
                        absl::StrReplaceAll(http[box], {{":", " port "}}));
  };
  const std::string config =
      absl::StrReplaceAll(ReadFile(SOURCE_DIR "/deploy/haproxy.cfg"),
                          {{"bind :8080", "bind " + front},
                           {"bind :50051", "bind " + dir / "grpc"},
                           {"192.0.2.1:8080", http[0]},
                           {"192.0.2.2:8080", http[1]},
                           {"192.0.2.1:50051 proto h2 port 8080", check(0)},
                           {"192.0.2.2:50051 proto h2 port 8080", check(1)}});
  Program haproxy({"/usr/sbin/haproxy", "-db", "-f", dir.Write("haproxy.cfg", config)});
  WaitUntil("HAProxy listens",
            [&] { return std::filesystem::exists(dir / "grpc") || haproxy.HasEnded(); });
  ASSERT_FALSE(haproxy.HasEnded()) << haproxy.err();
  const Client balanced("unix:" + dir / "grpc");
  WaitUntil("it answers", [&] { return balanced.ListModels().ok(); });

  const auto box_of = [&](const Json& body) {
    return HttpClient(front)
        .Post("/v1/chat/completions", body)
        .json()["choices"][0]["drover"]["device"];
  };
  std::set<Json> used;
  for (int i = 0; i < 24; ++i) {
    Json body = ChatBody(absl::StrCat("conversation ", i));
    const Json first = box_of(body);
    body["messages"].push_back({{"role", "user"}, {"content", "more"}});
    EXPECT_EQ(box_of(body), first);
    used.insert(first);
  }
  EXPECT_EQ(used.size(), 2);

  const auto grpc_box_of = [&](int conversation) {
    return Must(balanced.Chat(Whole(Ask("hi")), {.conversation_id = absl::StrCat(conversation)}))
        .finish()
        .device();
  };
  for (int i = 0; i < 8; ++i) EXPECT_EQ(grpc_box_of(i), grpc_box_of(i));

  // Each box in turn is killed while streams run on both.
  const std::string expected = Stream(balanced, Ask("hi", 500)).text;
  for (int box = 0; box < 2; ++box) {
    std::atomic<int> continued = 0;
    std::array<std::atomic<int>, 2> served{};
    std::vector<std::jthread> streams(6);
    for (std::jthread& stream : streams) {
      stream = std::jthread([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const Streamed reply = Stream(balanced, Ask("hi", 500));
          ASSERT_EQ(reply.status, absl::OkStatus());
          ASSERT_EQ(reply.text, expected);
          continued += reply.finish.resumes();
          ++served[reply.finish.device() == "box1" ? 1 : 0];
        }
      });
    }
    for (int kills = 0; continued == 0 && !HasFailure(); ++kills) {
      ASSERT_LT(kills, 10);
      served[box] = 0;
      WaitUntil("it is in use", [&] { return HasFailure() || served[box] > 0; });
      kill(boxes[box]->pid(), SIGKILL);
      served[1 - box] = 0;
      WaitUntil("the other serves", [&] { return HasFailure() || served[1 - box] > 6; });
      start(box);
    }
    served[box] = 0;
    WaitUntil("it is back in use", [&] { return HasFailure() || served[box] > 0; });
  }

  std::array<std::atomic<int>, 2> by_grpc{};
  std::array<std::atomic<int>, 2> by_http{};
  const std::jthread grpc_load([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Streamed reply = Stream(balanced, Ask("hi", 100));
      ASSERT_TRUE(reply.status.ok()) << reply.status;
      ++by_grpc[reply.finish.device() == "box1" ? 1 : 0];
    }
  });
  const std::jthread http_load([&](const std::stop_token& stop) {
    HttpClient connection(front);
    for (int i = 0; !stop.stop_requested(); ++i) {
      const HttpReply reply =
          connection.Post("/v1/chat/completions",
                          ChatBody(absl::StrCat(i), {{"stream", true}, {"max_tokens", 100}}));
      ASSERT_THAT(reply.body, testing::EndsWith("[DONE]\n\n")) << reply.status;
      ++by_http[absl::StrContains(reply.body, "box1") ? 1 : 0];
    }
  });
  for (int box = 0; box < 2; ++box) {
    kill(boxes[box]->pid(), SIGTERM);
    EXPECT_TRUE(boxes[box]->Wait().ok());
    by_grpc[box] = by_http[box] = 0;
    start(box);
    WaitUntil("it is back in use",
              [&] { return HasFailure() || (by_grpc[box] > 2 && by_http[box] > 2); });
  }
}

}  // namespace

}  // namespace drover::test
