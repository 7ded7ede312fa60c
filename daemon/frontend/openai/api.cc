#include "daemon/frontend/openai/api.h"

#include <array>
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "daemon/frontend/openai/browser_guard.h"
#include "daemon/frontend/openai/call.h"
#include "lib/text/display.h"

namespace drover {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;  // One that ends in a slash takes a name after it.
  absl::Status (*serve)(HttpCall&);
  int roles = kInference;  // One is enough; 0 needs no key.
};

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/chat/completions", ServeChat},
    {"POST", "/v1/completions", ServeCompletions},
    {"POST", "/v1/embeddings", ServeEmbeddings},
    {"POST", "/v1/rerank", ServeRerank},
    {"POST", "/v1/systemone", ServeDecide},
    {"POST", "/v1/bridge", ServeBridge},
    {"POST", "/tokenize", ServeTokenize},
    {"POST", "/detokenize", ServeDetokenize},
    {"GET", "/v1/models", ServeModels, kInference | kMonitor},
    {"GET", "/v1/models/", ServeModel, kInference | kMonitor},
    {"GET", "/health", ServeHealth, 0},
    {"GET", "/livez", ServeLiveness, 0},
    {"GET", "/admin/workers", ServeWorkers, kMonitor},
    {"GET", "/metrics", ServeMetrics, kMonitor},
});

const Route* FindRoute(std::string_view path) {
  const auto* route = std::ranges::find_if(kRoutes, [&](const Route& one) {
    return one.path.ends_with('/') ? path.starts_with(one.path)
                                   : one.path == absl::StripSuffix(path, "/");
  });
  return route == kRoutes.end() ? nullptr : route;
}

}  // namespace

std::optional<HttpResponse> OpenAiApi::Screen(HttpRequest& request) {
  if (std::optional<HttpResponse> response =
          GuardAgainstBrowsers(*service_.catalog.settings(), auth_.HasKeys(), request))
    return response;
  const Route* route = FindRoute(request.path);
  if (route == nullptr) {
    const std::string hint =
        FindRoute("/v1" + request.path) != nullptr
            ? "the base URL must end in /v1"
            : "the routes are " +
                  absl::StrJoin(kRoutes, ", ", [](std::string* out, const Route& one) {
                    absl::StrAppend(out, one.path, one.path.ends_with('/') ? "NAME" : "");
                  });
    return ErrorResponse(404, "route_not_found",
                         absl::StrCat("there is no route ", Quoted(request.path), "; ", hint));
  }
  if (const absl::Status status = auth_.Admit(request.Header("authorization"), route->roles);
      route->roles != 0 && !status.ok())
    return ErrorResponse(status);
  if (route->method == (request.method == "HEAD" ? "GET" : request.method)) return std::nullopt;
  HttpResponse response = ErrorResponse(
      405, "method_not_allowed",
      absl::StrCat(route->path, " takes ", route->method, ", not ", Printable(request.method, 20)));
  response.headers.emplace_back("Allow", route->method == "GET" ? "GET, HEAD" : "POST");
  return response;
}

void OpenAiApi::Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) {
  const bool has_body = request.method == "POST";
  auto serve = [this, has_body, request = std::move(request), exchange = std::move(exchange)] {
    if (exchange->disconnected()) return;
    HttpCall call(service_, request, exchange);
    absl::Status status = has_body ? call.ParseBody() : absl::OkStatus();
    if (status.ok()) status = FindRoute(request.path)->serve(call);
    if (!status.ok()) exchange->Reply(ErrorResponse(status));
  };
  // A probe must not wait behind large bodies.
  if (!has_body) return serve();
  service_.tasks.Post(std::move(serve));
}

HttpResponse OpenAiApi::Refusal(int status, std::string_view code, std::string_view message) const {
  return ErrorResponse(status, code, message);
}

}  // namespace drover
