#pragma once

#include "daemon/background/background.h"
#include "daemon/frontend/http/dialect.h"
#include "daemon/frontend/responses/response_store.h"

namespace drover {

// OpenAI's Responses API. It must outlive every request.
class ResponsesDialect final : public Dialect {
 public:
  explicit ResponsesDialect(Background& background) : background_(background) {}

  std::span<const Route> routes() const override;
  const ApiNames& names() const override;
  std::string ErrorBody(const HttpError& error) const override;

  ResponseStore& store() const { return store_; }
  Background& background() const { return background_; }

 private:
  mutable ResponseStore store_;
  Background& background_;
};

}  // namespace drover
