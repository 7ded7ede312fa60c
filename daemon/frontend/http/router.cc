#include "daemon/frontend/http/router.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daemon/frontend/http/browser_guard.h"
#include "daemon/frontend/http/route_context.h"
#include "lib/text/display.h"
#include "lib/text/percent.h"

namespace drover {
namespace {

bool HasMethod(const Route& route, std::string_view method) {
  return route.method == (method == "HEAD" ? "GET" : method);
}

std::string Shown(const Route& route) { return absl::StrReplaceAll(route.path, {{"*", "NAME"}}); }

}  // namespace

Router::Router(const ServiceContext& service, const ApiKeyAuth& auth,
               const std::vector<const Dialect*>& dialects)
    : service_(service), auth_(auth) {
  for (const Dialect* dialect : dialects) {
    for (const Route& route : dialect->routes()) entries_.push_back({dialect, &route});
  }
}

std::optional<std::string_view> Router::Entry::Match(std::string_view path) const {
  const std::pair<std::string_view, std::string_view> around = absl::StrSplit(route->path, '*');
  if (path != "/") absl::ConsumeSuffix(&path, "/");
  const bool matches = absl::ConsumePrefix(&path, around.first) &&
                       absl::ConsumeSuffix(&path, around.second) &&
                       path.empty() == (around.first == route->path);
  return matches ? std::optional(path) : std::nullopt;
}

const Router::Entry* Router::Find(std::string_view method, std::string_view path) const {
  const Entry* same_path = nullptr;
  for (const Entry& entry : entries_) {
    if (!entry.Match(path)) continue;
    if (HasMethod(*entry.route, method)) return &entry;
    if (same_path == nullptr) same_path = &entry;
  }
  return same_path;
}

const Dialect& Router::DialectOf(const HttpRequest& request) const {
  if (const Entry* entry = Find(request.method, request.path)) return *entry->dialect;
  return *std::ranges::max_element(entries_, {}, [&](const Entry& entry) {
            return absl::FindLongestCommonPrefix(entry.route->path, request.path).size();
          })->dialect;
}

// Anthropic's clients send their key as `x-api-key`, and some send a placeholder in the other
// header.
std::string Router::Authorization(const HttpRequest& request, const Route& route) const {
  const std::string_view bearer = request.Header("authorization");
  const std::string_view key = request.Header("x-api-key");
  return key.empty() || auth_.Admit(bearer, route.roles).ok() ? std::string(bearer)
                                                              : absl::StrCat("Bearer ", key);
}

HttpError Router::NoSuchRoute(const std::string& path) const {
  std::vector<std::string> paths;
  for (const Entry& entry : entries_) {
    std::string shown = Shown(*entry.route);
    if (std::ranges::count(paths, shown) == 0) paths.push_back(std::move(shown));
  }
  const std::string hint = Find("", "/v1" + path) != nullptr ? "the base URL must end in /v1"
                           : Find("", absl::StripPrefix(path, "/v1")) != nullptr
                               ? "this client's base URL must not end in /v1"
                               : "the routes are " + absl::StrJoin(paths, ", ");
  return {404, "route_not_found", absl::StrCat("there is no route ", Quoted(path), "; ", hint)};
}

HttpResponse Router::WrongMethod(const HttpRequest& request, const Entry& entry) const {
  std::vector<std::string_view> methods;
  for (const Entry& other : entries_) {
    if (other.Match(request.path) && std::ranges::count(methods, other.route->method) == 0)
      methods.push_back(other.route->method);
  }
  HttpResponse response = ErrorResponse(
      *entry.dialect, {405, "method_not_allowed",
                       absl::StrCat(Shown(*entry.route), " takes ", absl::StrJoin(methods, " or "),
                                    ", not ", Printable(request.method, 20))});
  if (std::ranges::count(methods, "GET") > 0) methods.emplace_back("HEAD");
  response.headers.emplace_back("Allow", absl::StrJoin(methods, ", "));
  return response;
}

std::optional<HttpResponse> Router::OnHeaders(HttpRequest& request) {
  const Dialect& dialect = DialectOf(request);
  std::ranges::move(dialect.HeadersFor(request), std::back_inserter(request.reply_headers));
  if (std::optional<HttpResponse> response =
          GuardAgainstBrowsers(*service_.settings.Get(), auth_.HasKeys(), dialect, request))
    return response;
  const Entry* entry = Find(request.method, request.path);
  if (entry == nullptr) return ErrorResponse(dialect, NoSuchRoute(request.path));
  if (const absl::Status status =
          auth_.Admit(Authorization(request, *entry->route), entry->route->roles);
      entry->route->roles != 0 && !status.ok())
    return ErrorResponse(dialect, ToHttpError(status));
  if (!HasMethod(*entry->route, request.method)) return WrongMethod(request, *entry);
  return std::nullopt;
}

void Router::Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) {
  const bool has_body =
      request.method == "POST" || (request.method == "DELETE" && !request.body.empty());
  auto serve = [this, has_body, request = std::move(request), exchange = std::move(exchange)] {
    if (exchange->disconnected()) return;
    const Entry& entry = *Find(request.method, request.path);
    RouteContext context(
        service_, *entry.dialect, request, PercentDecoded(entry.Match(request.path).value_or("")),
        auth_.IdOf(Authorization(request, *entry.route)), Responder(*entry.dialect, exchange));
    absl::Status status = has_body ? context.ParseBody() : absl::OkStatus();
    if (status.ok()) status = entry.route->serve(context);
    if (!status.ok()) context.responder().Fail(status);
  };
  // A health probe must not wait behind the parsing of large bodies.
  if (!has_body) return serve();
  service_.tasks.Post(std::move(serve));
}

HttpResponse Router::Refusal(const HttpRequest& request, const HttpError& error) const {
  return ErrorResponse(DialectOf(request), error);
}

}  // namespace drover
