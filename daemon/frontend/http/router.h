#pragma once

#include <vector>

#include "daemon/frontend/http/dialect.h"
#include "daemon/service/context.h"

namespace drover {

// Finds each request's route by its method and path, among the routes of all dialects. Before the
// body is read, it applies the browser guard and checks the API key.
class Router final : public HttpHandler {
 public:
  // All arguments must outlive this object. The error for an unknown path is in the dialect of the
  // first route whose path has the longest start in common with it.
  Router(const ServiceContext& service, const ApiKeyAuth& auth,
         const std::vector<const Dialect*>& dialects);

  std::optional<HttpResponse> OnHeaders(HttpRequest& request) override;
  void Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) override;
  HttpResponse Refusal(const HttpRequest& request, const HttpError& error) const override;

 private:
  struct Entry {
    // If `path` is the route's, the text that its `*` stands for.
    std::optional<std::string_view> Match(std::string_view path) const;

    const Dialect* dialect;
    const Route* route;
  };

  // The route with that method and path. Failing that, any route with that path, or else null.
  const Entry* Find(std::string_view method, std::string_view path) const;
  const Dialect& DialectOf(const HttpRequest& request) const;
  std::string Authorization(const HttpRequest& request, const Route& route) const;
  HttpError NoSuchRoute(const std::string& path) const;
  HttpResponse WrongMethod(const HttpRequest& request, const Entry& entry) const;

  ServiceContext service_;
  const ApiKeyAuth& auth_;
  std::vector<Entry> entries_;
};

}  // namespace drover
