#pragma once

#include "daemon/frontend/http/dialect.h"

namespace drover {

// Ollama's API, without the endpoints of OllamaStoreDialect.
class OllamaDialect : public Dialect {
 public:
  std::span<const Route> routes() const override;
  const ApiNames& names() const override;
  std::string_view stream_content_type() const override { return "application/x-ndjson"; }
  std::string ErrorBody(const HttpError& error) const override;
};

}  // namespace drover
