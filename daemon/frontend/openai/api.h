#pragma once

#include "daemon/frontend/listener/gate.h"
#include "daemon/frontend/http/exchange.h"
#include "daemon/service/flow.h"

namespace drover {

// The HTTP door's routes: a translation to and from the service's requests, and nothing more.
class OpenAiApi final : public HttpHandler {
 public:
  OpenAiApi(const Runtime& runtime, const Gate& gate) : runtime_(runtime), gate_(gate) {}

  std::optional<HttpResponse> Screen(HttpRequest& request) override;
  void Handle(HttpRequest request, std::shared_ptr<HttpExchange> exchange) override;
  HttpResponse Refusal(int status, std::string_view code, std::string_view message) const override;

 private:
  Runtime runtime_;
  const Gate& gate_;
};

}  // namespace drover
