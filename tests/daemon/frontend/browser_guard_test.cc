#include "daemon/frontend/http/browser_guard.h"

#include "daemon/frontend/openai/openai_dialect.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

class BrowserGuard : public testing::Test {
 protected:
  // The error's code, or "admitted". `site` is the Sec-Fetch-Site header.
  std::string Verdict(const std::string& origin, const std::string& host,
                      const std::string& site = "") {
    HttpRequest request{.method = "POST",
                        .headers = {{"origin", origin}, {"host", host}, {"sec-fetch-site", site}}};
    const std::optional<HttpResponse> refusal =
        GuardAgainstBrowsers(settings, has_keys, OpenAiDialect(), request);
    EXPECT_THAT(request.reply_headers, testing::IsEmpty()) << "only listed origins get CORS";
    return refusal ? OrderedJson::parse(refusal->body)["error"]["code"].get<std::string>()
                   : "admitted";
  }

  Settings settings;
  bool has_keys = false;
};

TEST_F(BrowserGuard, AdmitsTheDaemonsOwnOrigin) {
  for (const std::string host : {"127.0.0.1:8080", "localhost:8080", "[::1]:8080", "localhost"}) {
    EXPECT_EQ(Verdict("http://" + host, host), "admitted") << host;
    EXPECT_EQ(Verdict("http://" + host, host, "same-origin"), "admitted") << host;
  }
}

TEST_F(BrowserGuard, RefusesAnotherPortSchemeOrHostEvenWithKeys) {
  has_keys = true;
  for (const char* origin :
       {"http://localhost:3000", "http://localhost", "http://localhost:80800",
        "https://localhost:8080", "http://127.0.0.1:8080", "http://localhost:8080.page.test",
        "localhost:8080", "ftp://localhost:8080", "null"}) {
    for (const char* site : {"", "same-site", "cross-site", "none"})
      EXPECT_EQ(Verdict(origin, "localhost:8080", site), "origin_not_allowed") << origin << site;
  }
  EXPECT_EQ(Verdict("null", "localhost:8080", "same-origin"), "origin_not_allowed");
  EXPECT_EQ(Verdict("http://", ""), "origin_not_allowed");
}

TEST_F(BrowserGuard, WithTlsOnlyTheHttpsOriginIsItsOwn) {
  settings.tls.certificate = "server.pem";
  EXPECT_EQ(Verdict("https://localhost:8080", "localhost:8080"), "admitted");
  EXPECT_EQ(Verdict("http://localhost:8080", "localhost:8080"), "origin_not_allowed");
  settings.http = "unix:/run/drover.sock";
  EXPECT_EQ(Verdict("https://localhost:8080", "localhost:8080"), "origin_not_allowed");
}

TEST_F(BrowserGuard, WithoutKeysARebindingPageIsRefusedOnAnyListener) {
  for (const char* address : {"127.0.0.1:8080", "0.0.0.0:8080", "unix:/run/drover.sock"}) {
    settings.http = address;
    EXPECT_EQ(Verdict("http://page.test:8080", "page.test:8080"), "host_not_allowed") << address;
    EXPECT_EQ(Verdict("https://page.test", "127.0.0.1:8080", "same-origin"), "host_not_allowed");
  }
  settings.allowed_hosts = {"page.test"};
  EXPECT_EQ(Verdict("http://page.test:8080", "page.test:8080"), "admitted");
}

TEST_F(BrowserGuard, BehindAProxyThatEndsTlsTheBrowserSaysWhatIsTheSameOrigin) {
  has_keys = true;
  for (const char* host : {"llm.test", "127.0.0.1:8080"}) {
    EXPECT_EQ(Verdict("https://llm.test", host, "same-origin"), "admitted");
    EXPECT_EQ(Verdict("https://llm.test", host), "origin_not_allowed");
    EXPECT_EQ(Verdict("http://llm.test", host, "cross-site"), "origin_not_allowed");
  }
}

}  // namespace
}  // namespace drover::test
