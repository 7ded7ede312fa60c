#include "daemon/frontend/grpc/rpc_status.h"

#include "daemon/frontend/listener/request_id.h"
#include "daemon/supervisor/history.h"
#include "drover/wire/v1/error_details.pb.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr const char* kRequestIdHeader = "x-request-id";

void AddDetail(std::string_view type, const google::protobuf::Message& detail,
               wire::v1::RpcStatus& status) {
  google::protobuf::Any& any = *status.add_details();
  any.set_type_url(absl::StrCat("type.googleapis.com/google.rpc.", type));
  any.set_value(detail.SerializeAsString());
}

}  // namespace

std::string TakeRequestId(grpc::CallbackServerContext& context) {
  const auto given = context.client_metadata().find(kRequestIdHeader);
  std::string id = RequestId(given == context.client_metadata().end()
                                 ? ""
                                 : std::string_view(given->second.data(), given->second.size()));
  context.AddTrailingMetadata(kRequestIdHeader, id);
  return id;
}

grpc::Status ToRpcStatus(const absl::Status& status, const std::string& request_id) {
  if (status.ok()) return grpc::Status::OK;
  const ReasonInfo& reason = ReasonOf(status);
  wire::v1::RpcStatus details;
  details.set_code(static_cast<int>(reason.code));
  // The message is sent twice in the trailers, and clients refuse more than 8 KiB of metadata.
  details.set_message(Printable(status.message(), 1200));
  wire::v1::ErrorInfo info;
  info.set_reason(reason.name);
  info.set_domain("drover");
  (*info.mutable_metadata())["request_id"] = request_id;
  (*info.mutable_metadata())["retryable"] = reason.retryable ? "true" : "false";
  if (const std::string param = ParamOf(status); !param.empty())
    (*info.mutable_metadata())["param"] = Printable(param, 300);
  AddDetail("ErrorInfo", info, details);
  if (const std::optional<absl::Duration> wait = RetryAfterOf(status)) {
    wire::v1::RetryInfo retry;
    SetProtoDuration(*wait, *retry.mutable_retry_delay());
    AddDetail("RetryInfo", retry, details);
  }
  return {static_cast<grpc::StatusCode>(reason.code), details.message(),
          details.SerializeAsString()};
}

}  // namespace drover
