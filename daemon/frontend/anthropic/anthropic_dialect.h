#pragma once

#include "daemon/frontend/http/dialect.h"

namespace drover {

// Anthropic's Messages API.
class AnthropicDialect final : public Dialect {
 public:
  std::span<const Route> routes() const override;
  const ApiNames& names() const override;
  std::string ErrorBody(const HttpError& error) const override;
  HttpHeaders HeadersFor(const HttpRequest& request) const override {
    return {{"Request-Id", request.id}};
  }
};

}  // namespace drover
