#pragma once

#include <grpcpp/server_context.h>

#include <string>

#include "absl/status/status.h"

namespace drover {

// The id of the call, which is also put in its trailers.
std::string TakeRequestId(grpc::CallbackServerContext& context);

// A failure gets an ErrorInfo, and a RetryInfo if it says when to retry.
grpc::Status ToRpcStatus(const absl::Status& status, const std::string& request_id);

}  // namespace drover
