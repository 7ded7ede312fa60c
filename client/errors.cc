#include "errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "drover/client.h"
#include "drover/wire/v1/error_details.pb.h"

namespace drover {
namespace {

constexpr std::string_view kDetailsKey = "type.googleapis.com/google.rpc.Status";

}  // namespace

absl::Status FromRpcStatus(const grpc::Status& status, const std::string& address) {
  if (status.ok()) return absl::OkStatus();
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE && status.error_details().empty()) {
    return absl::UnavailableError(
        absl::StrCat("no connection to a daemon at ", address,
                     "; is droverd running there, with fewer than grpc_connections open, and do "
                     "both sides agree on TLS? (",
                     status.error_message(), ")"));
  }
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  // Clang cannot link with the Cord(std::string&&) of an Abseil that GCC built.
  if (const std::string details = status.error_details(); !details.empty())
    result.SetPayload(kDetailsKey, absl::Cord(details));
  return result;
}

ErrorDetails DetailsOf(const absl::Status& status) {
  ErrorDetails details{.retryable = absl::IsUnavailable(status)};
  const std::optional<absl::Cord> payload = status.GetPayload(kDetailsKey);
  wire::v1::RpcStatus parsed;
  if (!payload || !parsed.ParseFromString(std::string(*payload))) return details;
  for (const google::protobuf::Any& any : parsed.details()) {
    if (wire::v1::ErrorInfo info;
        any.type_url().ends_with(".ErrorInfo") && info.ParseFromString(any.value())) {
      details.reason = info.reason();
      details.request_id = (*info.mutable_metadata())["request_id"];
      details.param = (*info.mutable_metadata())["param"];
      details.retryable = (*info.mutable_metadata())["retryable"] == "true";
    }
    if (wire::v1::RetryInfo retry;
        any.type_url().ends_with(".RetryInfo") && retry.ParseFromString(any.value())) {
      details.retry_after = absl::Seconds(retry.retry_delay().seconds()) +
                            absl::Nanoseconds(retry.retry_delay().nanos());
    }
  }
  return details;
}

}  // namespace drover
