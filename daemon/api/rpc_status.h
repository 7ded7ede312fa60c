#pragma once

#include <grpcpp/server_context.h>

#include <string>

#include "absl/status/status.h"

namespace drover {

// The client's `x-request-id`, made printable and cut to 128 bytes, or a new id. Also puts it in
// the call's trailers.
std::string TakeRequestId(grpc::CallbackServerContext& context);

// A failure gets an ErrorInfo, and a RetryInfo if it says when to retry.
grpc::Status ToRpcStatus(const absl::Status& status, const std::string& request_id);

}  // namespace drover
