#pragma once

#include "daemon/frontend/http/dialect.h"

namespace drover {

// OpenAI's API, plus Drover's own endpoints for tokens, health and metrics, which use the same
// error format.
class OpenAiDialect final : public Dialect {
 public:
  std::span<const Route> routes() const override;
  const ApiNames& names() const override;
  std::string_view stream_content_type() const override { return "text/event-stream"; }
  std::string ErrorBody(const HttpError& error) const override;
  std::string StreamError(const HttpError& error) const override;
};

}  // namespace drover
