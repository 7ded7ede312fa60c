#pragma once

#include "daemon/frontend/http/exchange.h"
#include "daemon/frontend/listener/api_key_auth.h"
#include "daemon/service/flow.h"

namespace drover {

// The HTTP door's routes: a translation to and from the service's requests, and nothing more.
class OpenAiApi final : public HttpHandler {
 public:
  OpenAiApi(const ServiceContext& service, const ApiKeyAuth& auth)
      : service_(service), auth_(auth) {}

  std::optional<HttpResponse> Screen(HttpRequest& request) override;
  void Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) override;
  HttpResponse Refusal(int status, std::string_view code, std::string_view message) const override;

 private:
  ServiceContext service_;
  const ApiKeyAuth& auth_;
};

}  // namespace drover
