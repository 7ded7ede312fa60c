#include "daemon/frontend/openai/errors.h"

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

HttpResponse ShapedError(int status, std::string_view code, std::string_view message,
                         const std::string& param, absl::Duration retry_after) {
  const char* type = code == "decision_only" ? "decision_model_error"
                     : status == 429         ? "rate_limit_error"
                     : status >= 500         ? "server_error"
                                             : "invalid_request_error";
  const OrderedJson error = {{"message", message},
                             {"type", type},
                             {"param", param.empty() ? OrderedJson() : OrderedJson(param)},
                             {"code", code}};
  HttpResponse response{status, Dump({{"error", error}})};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 429 || status == 503) {
    response.headers.emplace_back(
        "Retry-After",
        absl::StrCat(absl::ToInt64Seconds(absl::Ceil(retry_after, absl::Seconds(1)))));
  }
  return response;
}

}  // namespace

std::string Dump(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

HttpResponse ErrorResponse(int status, std::string_view code, std::string_view message) {
  return ShapedError(status, code, message, "", absl::Seconds(1));
}

HttpResponse ErrorResponse(const absl::Status& failure) {
  const ReasonInfo& reason = ReasonOf(failure);
  // Clients look for this code, and for the field under the name that they sent.
  const std::string code = reason.reason == Reason::kPromptTooLong
                               ? "context_length_exceeded"
                               : absl::AsciiStrToLower(reason.name);
  const std::string param = ParamOf(failure);
  return ShapedError(HttpStatusOf(reason), code, failure.message(),
                     param == "template_arguments" ? "chat_template_kwargs" : param,
                     RetryAfterOf(failure).value_or(absl::Seconds(1)));
}

}  // namespace drover
