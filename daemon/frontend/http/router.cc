#include "daemon/frontend/http/router.h"

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "daemon/frontend/http/browser_guard.h"
#include "daemon/frontend/http/route_context.h"
#include "lib/text/display.h"

namespace drover {
namespace {

bool HasMethod(const Route& route, std::string_view method) {
  return route.method == (method == "HEAD" ? "GET" : method);
}

}  // namespace

Router::Router(const ServiceContext& service, const ApiKeyAuth& auth,
               const std::vector<const Dialect*>& dialects)
    : service_(service), auth_(auth) {
  for (const Dialect* dialect : dialects) {
    for (const Route& route : dialect->routes()) entries_.push_back({dialect, &route});
  }
}

bool Router::Entry::HasPath(std::string_view path) const {
  return route->path.ends_with('/') ? path.starts_with(route->path)
                                    : route->path == absl::StripSuffix(path, "/");
}

const Router::Entry* Router::Find(std::string_view method, std::string_view path) const {
  const Entry* same_path = nullptr;
  for (const Entry& entry : entries_) {
    if (!entry.HasPath(path)) continue;
    if (HasMethod(*entry.route, method)) return &entry;
    if (same_path == nullptr) same_path = &entry;
  }
  return same_path;
}

const Dialect& Router::DialectOf(const HttpRequest& request) const {
  const Entry* entry = Find(request.method, request.path);
  return *(entry != nullptr ? entry->dialect : entries_.front().dialect);
}

HttpError Router::NoSuchRoute(const std::string& path) const {
  std::vector<std::string> paths;
  for (const Entry& entry : entries_) {
    std::string shown =
        absl::StrCat(entry.route->path, entry.route->path.ends_with('/') ? "NAME" : "");
    if (std::ranges::count(paths, shown) == 0) paths.push_back(std::move(shown));
  }
  const std::string hint = Find("", "/v1" + path) != nullptr
                               ? "the base URL must end in /v1"
                               : "the routes are " + absl::StrJoin(paths, ", ");
  return {404, "route_not_found", absl::StrCat("there is no route ", Quoted(path), "; ", hint)};
}

HttpResponse Router::WrongMethod(const HttpRequest& request, const Entry& entry) const {
  std::vector<std::string_view> methods;
  for (const Entry& other : entries_) {
    if (other.HasPath(request.path) && std::ranges::count(methods, other.route->method) == 0)
      methods.push_back(other.route->method);
  }
  HttpResponse response = ErrorResponse(
      *entry.dialect, {405, "method_not_allowed",
                       absl::StrCat(entry.route->path, " takes ", absl::StrJoin(methods, " or "),
                                    ", not ", Printable(request.method, 20))});
  if (std::ranges::count(methods, "GET") > 0) methods.emplace_back("HEAD");
  response.headers.emplace_back("Allow", absl::StrJoin(methods, ", "));
  return response;
}

std::optional<HttpResponse> Router::OnHeaders(HttpRequest& request) {
  const Dialect& dialect = DialectOf(request);
  if (std::optional<HttpResponse> response =
          GuardAgainstBrowsers(*service_.settings.Get(), auth_.HasKeys(), dialect, request))
    return response;
  const Entry* entry = Find(request.method, request.path);
  if (entry == nullptr) return ErrorResponse(dialect, NoSuchRoute(request.path));
  if (const absl::Status status = auth_.Admit(request.Header("authorization"), entry->route->roles);
      entry->route->roles != 0 && !status.ok())
    return ErrorResponse(dialect, ToHttpError(status));
  if (!HasMethod(*entry->route, request.method)) return WrongMethod(request, *entry);
  return std::nullopt;
}

void Router::Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) {
  const bool has_body = request.method == "POST";
  auto serve = [this, has_body, request = std::move(request), exchange = std::move(exchange)] {
    if (exchange->disconnected()) return;
    const Entry& entry = *Find(request.method, request.path);
    RouteContext context(service_, *entry.dialect, request,
                         auth_.IdOf(request.Header("authorization")), exchange);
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
