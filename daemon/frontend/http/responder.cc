#include "daemon/frontend/http/responder.h"

#include "absl/strings/ascii.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

int HttpStatusOf(const ReasonInfo& reason) {
  if (reason.reason == Reason::kTemplateFailed || reason.reason == Reason::kPoisonRequest)
    return 422;
  switch (reason.code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

HttpError ToHttpError(const absl::Status& failure) {
  const ReasonInfo& reason = ReasonOf(failure);
  return {HttpStatusOf(reason), absl::AsciiStrToLower(reason.name), std::string(failure.message()),
          ParamOf(failure), RetryAfterOf(failure).value_or(absl::Seconds(1))};
}

HttpResponse ErrorResponse(const Dialect& dialect, const HttpError& error) {
  HttpResponse response{error.status, dialect.ErrorBody(error)};
  if (error.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 429 || error.status == 503) {
    response.headers.emplace_back(
        "Retry-After",
        absl::StrCat(absl::ToInt64Seconds(absl::Ceil(error.retry_after, absl::Seconds(1)))));
  }
  return response;
}

}  // namespace drover
