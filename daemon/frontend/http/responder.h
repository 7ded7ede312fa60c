#pragma once

#include <memory>

#include "daemon/frontend/http/dialect.h"

namespace drover {

HttpError ToHttpError(const absl::Status& failure);
// The dialect's error body, plus the Retry-After or WWW-Authenticate header if the status needs it.
HttpResponse ErrorResponse(const Dialect& dialect, const HttpError& error);

// Answers one request in its dialect. It may be copied, and used from any thread.
class Responder {
 public:
  Responder(const Dialect& dialect, std::shared_ptr<HttpExchange> exchange)
      : dialect_(&dialect), exchange_(std::move(exchange)) {}

  void Reply(HttpResponse response) const { exchange_->Reply(std::move(response)); }
  // Returns false if the client is too far behind.
  bool Stream(std::string_view bytes, bool last) const {
    return exchange_->Stream(dialect_->stream_content_type(), bytes, last);
  }
  bool KeepsUp() const { return exchange_->KeepsUp(); }
  // Only before the first Stream().
  void Fail(const absl::Status& status) const {
    Reply(ErrorResponse(*dialect_, ToHttpError(status)));
  }

  void OnDisconnect(const CancelHandle& cancel) const { exchange_->OnDisconnect(cancel); }

 private:
  const Dialect* dialect_;
  std::shared_ptr<HttpExchange> exchange_;
};

}  // namespace drover
