#pragma once

#include "daemon/frontend/http/dialect.h"

namespace drover {

// Serves the status page: its HTML at `/`, and its other files under `/page/`. They need no API
// key, because they hold no data. The page gets that from the public endpoints.
class PageDialect final : public Dialect {
 public:
  std::span<const Route> routes() const override;
  std::string ErrorBody(const HttpError& error) const override;
  HttpHeaders HeadersFor(const HttpRequest& request) const override;
};

}  // namespace drover
