// The endpoints and counters behind the status page and the Grafana dashboard.
#include "absl/strings/str_split.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using Monitoring = Served;

TEST_F(Monitoring, ThePagesFilesNeedNoKeyAndItsDataNeedsTheMonitorRole) {
  dir.Write("keys", "inference user-0123456789abcdef\nmonitor watch-0123456789abcdef\n");
  Launch("keys_file = 'keys'\n" + DeviceConfig() + ModelConfig(Babbler().Write(dir / "m.gguf")));
  HttpReply page = Http().Get("/");
  EXPECT_EQ(page.body, ReadFile(SOURCE_DIR "/daemon/frontend/page/assets/index.html"));
  EXPECT_THAT(page.headers["content-security-policy"], HasSubstr("default-src 'none'"));
  HttpClient head = Http();
  head.Send(HttpClient::Request("HEAD", "/"));
  EXPECT_EQ(head.ReadHead().status, 200);
  EXPECT_EQ(Http().Get("/page/../CMakeLists.txt").status, 404);
  for (const char* path : {"/admin/events", "/admin/crashes"}) {
    EXPECT_EQ(Http().Get(path).status, 401);
    EXPECT_EQ(Http().Get(path, "x-api-key: user-0123456789abcdef\r\n").status, 403);
    EXPECT_EQ(Http().Get(path, "x-api-key: watch-0123456789abcdef\r\n").status, 200);
  }
}

TEST_F(Monitoring, CrashesAreListedAndCountedByCause) {
  ServeFaulty("[supervision]\nstall_timeout = '2s'\n");
  int index = 0;
  for (const auto& [word, kind] :
       {std::pair("CRASH", "signal"), {"GARBLED", "protocol"}, {"HANG", "hang"}}) {
    const std::string series =
        absl::StrCat(R"(drover_worker_crashes_total{cause=")", kind, R"(",device="cpu0"} )");
    EXPECT_THAT(Http().Get("/metrics").body, HasSubstr(series + "0\n"));
    Must(Stream(client(), Ask(word)).status);
    EXPECT_THAT(Http().Get("/metrics").body, HasSubstr(series + "1\n"));
    EXPECT_EQ(Http().Get("/admin/crashes?device=cpu0").json()["crashes"].at(index++)["kind"], kind);
  }
  EXPECT_EQ(Http().Get("/admin/crashes?device=other").status, 404);

  const Json events = Http().Get("/admin/events").json()["events"];
  // The journal opens while the worker starts, so either may report first.
  const int first_of_worker = events.front()["kind"] == "EVENT_KIND_DAEMON_STARTED" ? 1 : 0;
  EXPECT_EQ(events.at(first_of_worker)["state"], "WORKER_STATE_STARTING");
  EXPECT_EQ(events.back()["kind"], "EVENT_KIND_REQUEST_RESUMED");
  EXPECT_EQ(Http().Get("/admin/events?recent=1").json()["events"], Json::array({events.back()}));
  EXPECT_EQ(Http().Get("/admin/events?recent=-1").json()["error"]["param"], "recent");
}

TEST_F(Monitoring, TokenCountersRiseDuringAReplyAndLeaveOutCacheHits) {
  ServeFaulty();
  auto stream = Held(Ask("hi"));
  WaitUntil("five tokens are counted", [&] { return daemon().Worker().generated_tokens() >= 5; });
  EXPECT_LT(daemon().Worker().generated_tokens(), 20);
  Release();
  const int prompt = stream.get().finish.usage().prompt_tokens();
  const int cached = Stream(client(), Ask("hi")).finish.usage().cached_tokens();
  EXPECT_GT(cached, 0);
  EXPECT_EQ(daemon().Worker().generated_tokens(), 40);
  EXPECT_EQ(daemon().Worker().prefilled_tokens(), 2 * prompt - cached);
}

TEST_F(Monitoring, EveryMetricOfTheGrafanaDashboardExists) {
  Serve(Babbler());
  Must(Stream(client(), Ask("hi")).status);
  const std::string metrics = Http().Get("/metrics").body;
  const std::string dashboard = Json::parse(ReadFile(SOURCE_DIR "/deploy/grafana.json")).dump();
  int names = 0;
  for (const std::string_view word : absl::StrSplit(dashboard, absl::ByAnyChar("\"(){}[], "))) {
    if (!word.starts_with("drover_")) continue;
    ++names;
    EXPECT_TRUE(absl::StrContains(metrics, absl::StrCat("\n", word, "{"))) << word;
  }
  EXPECT_GT(names, 20);
}

}  // namespace
}  // namespace drover::test
