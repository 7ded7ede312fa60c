#pragma once

#include "daemon/frontend/http/dialect.h"

namespace drover {

// Ollama's API, without its endpoints that manage models.
class OllamaDialect final : public Dialect {
 public:
  std::span<const Route> routes() const override;
  const ApiNames& names() const override;
  std::string_view stream_content_type() const override { return "application/x-ndjson"; }
  std::string ErrorBody(const HttpError& error) const override;
};

}  // namespace drover
