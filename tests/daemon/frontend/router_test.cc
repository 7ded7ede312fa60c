#include "daemon/frontend/http/route_context.h"
#include "lib/errors/failure.h"
#include "tests/daemon/frontend/in_process_daemon.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

// A dialect, with two methods on one path, and streams and errors of its own.
class LinesDialect final : public Dialect {
 public:
  std::span<const Route> routes() const override { return kRoutes; }
  std::string_view stream_content_type() const override { return "application/x-ndjson"; }
  std::string ErrorBody(const HttpError& error) const override {
    return Dump({{"oops", error.code}});
  }

 private:
  static absl::Status Get(RouteContext& context) {
    context.responder().Stream(context.path_argument() + "\n", /*last=*/true);
    return absl::OkStatus();
  }
  static absl::Status Delete(RouteContext& /*context*/) {
    return Failure(Reason::kQueueFull, "full");
  }

  static constexpr std::array<Route, 2> kRoutes = {
      {{"GET", "/lines/*", Get}, {"DELETE", "/lines/*", Delete}}};
};

TEST(Router, MatchesMethodAndPathAndAnswersInTheRoutesDialect) {
  const LinesDialect lines;
  InProcessDaemon daemon({"chat"}, &lines);
  const HttpResponse stream = daemon.Send("GET", "/lines/a%20b/");
  EXPECT_EQ(stream.content_type, "application/x-ndjson");
  EXPECT_EQ(stream.body, "a b\n");
  const HttpResponse full = daemon.Send("DELETE", "/lines/7");
  EXPECT_EQ(full.status, 429);
  EXPECT_EQ(full.body, R"({"oops":"queue_full"})");
  EXPECT_THAT(full.headers, Contains(Pair("Retry-After", "1")));
  const HttpResponse wrong = daemon.Send("POST", "/lines/7");
  EXPECT_EQ(wrong.body, R"({"oops":"method_not_allowed"})");
  EXPECT_THAT(wrong.headers, Contains(Pair("Allow", "GET, DELETE, HEAD")));

  EXPECT_THAT(daemon.Send("GET", "/nowhere").body, HasSubstr(R"(/, /lines/NAME","type")"));
  EXPECT_EQ(daemon.Send("GET", "/lines").body, R"({"oops":"route_not_found"})");
  EXPECT_THAT(daemon.Send("POST", "/v1/v1/messages").body, HasSubstr("must not end in /v1"));
  EXPECT_THAT(daemon.Send("POST", "/v1/completions", R"({"prompt": "a"})").body,
              HasSubstr(R"("text":"aa")"));
}

}  // namespace
}  // namespace drover::test
