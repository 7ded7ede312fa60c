#pragma once

#include "daemon/frontend/http/dialect.h"
#include "daemon/frontend/responses/response_store.h"

namespace drover {

// OpenAI's Responses API. It must outlive every request.
class ResponsesDialect final : public Dialect {
 public:
  std::span<const Route> routes() const override;
  const ApiNames& names() const override;
  std::string ErrorBody(const HttpError& error) const override;

  ResponseStore& store() const { return store_; }

 private:
  mutable ResponseStore store_;
};

}  // namespace drover
