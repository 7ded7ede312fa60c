#pragma once

#include "daemon/chat/json/json.h"
#include "daemon/frontend/http/dialect.h"

namespace drover {

// OpenAI's API, plus Drover's own endpoints for reranking, tokens, health and metrics, which use
// the same error format.
class OpenAiDialect final : public Dialect {
 public:
  std::span<const Route> routes() const override;
  std::string ErrorBody(const HttpError& error) const override;
};

// The value of `error` in an error's body.
OrderedJson OpenAiError(const HttpError& error);

}  // namespace drover
