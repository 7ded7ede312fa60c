#include "daemon/frontend/http/browser_guard.h"

#include <arpa/inet.h>
#include <algorithm>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "daemon/frontend/http/responder.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// Guards against DNS rebinding: a web page can point its own host name at 127.0.0.1, and the
// browser then treats the daemon as that page's origin.
bool IsOurName(const Settings& settings, std::string_view header) {
  const std::string lower = absl::AsciiStrToLower(header);
  if (lower.empty() || lower.starts_with('[')) return true;
  const std::string host(
      absl::StripSuffix(std::string_view(lower).substr(0, lower.find(':')), "."));
  in_addr address{};
  return host == "localhost" || host.ends_with(".localhost") ||
         inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         std::ranges::count(settings.allowed_hosts, host) > 0;
}

bool TrustsWhoeverConnects(const Settings& settings) {
  const absl::StatusOr<Address> address = ParseAddress(settings.http);
  return address.ok() && address->socket_path.empty() && address->IsLocal();
}

bool ServesTls(const Settings& settings) {
  const absl::StatusOr<Address> address = ParseAddress(settings.http);
  return !settings.tls.certificate.empty() && address.ok() && address->socket_path.empty();
}

// The host and port of the page that sent the request, if the request went to that page's own
// origin. A proxy may change the scheme and the Host header, so the browser's own verdict comes
// first: no page can set Sec-Fetch-Site. Browsers send it only over HTTPS and to loopback.
std::optional<std::string_view> SameOriginHost(const Settings& settings,
                                               const HttpRequest& request) {
  std::string_view host = request.Header("origin");
  const bool https = absl::ConsumePrefix(&host, "https://");
  if ((!https && !absl::ConsumePrefix(&host, "http://")) || host.empty()) return std::nullopt;
  const std::string_view site = request.Header("sec-fetch-site");
  const bool same = site.empty() ? https == ServesTls(settings) &&
                                       absl::EqualsIgnoreCase(host, request.Header("host"))
                                 : site == "same-origin";
  return same ? std::optional(host) : std::nullopt;
}

HttpError HostNotAllowed(std::string_view host) {
  return {403, "host_not_allowed",
          absl::StrCat("the host ", Quoted(host), " is not allowed; add it to `allowed_hosts`")};
}

}  // namespace

std::optional<HttpResponse> GuardAgainstBrowsers(const Settings& settings, bool has_keys,
                                                 const Dialect& dialect, HttpRequest& request) {
  if (const std::string_view host = request.Header("host");
      !has_keys && !IsOurName(settings, host) && TrustsWhoeverConnects(settings)) {
    return ErrorResponse(dialect, HostNotAllowed(host));
  }
  const std::string origin(request.Header("origin"));
  if (origin.empty()) return std::nullopt;
  const auto listed = [&](const std::string& entry) {
    return std::ranges::count(settings.cors_origins, entry) > 0;
  };
  if (!listed("*") && !listed(absl::AsciiStrToLower(origin))) {
    if (const std::optional<std::string_view> host = SameOriginHost(settings, request)) {
      // After DNS rebinding, a stranger's page has the same origin too, but it has no key.
      if (has_keys || IsOurName(settings, *host)) return std::nullopt;
      return ErrorResponse(dialect, HostNotAllowed(*host));
    }
    return ErrorResponse(dialect,
                         {403, "origin_not_allowed",
                          absl::StrCat("pages from ", Quoted(origin),
                                       " may not call the daemon; add that to `cors_origins`")});
  }
  request.reply_headers.insert(request.reply_headers.end(),
                               {{"Access-Control-Allow-Origin", Printable(origin)},
                                {"Vary", "Origin"},
                                {"Access-Control-Expose-Headers", "X-Request-Id, Retry-After"}});
  if (request.method != "OPTIONS") return std::nullopt;
  return HttpResponse{
      .status = 204,
      .headers = {{"Access-Control-Allow-Methods", "GET, POST, DELETE"},
                  {"Access-Control-Allow-Headers",
                   Printable(request.Header("access-control-request-headers"), 4000)},
                  {"Access-Control-Allow-Private-Network", "true"},
                  {"Access-Control-Max-Age", "600"}}};
}

}  // namespace drover
