#pragma once

#include <grpcpp/server_context.h>

#include <string>

#include "absl/status/status.h"

namespace drover {

// Returns the call's request id, the client's or a new one, and adds it to the trailing metadata.
std::string TakeRequestId(grpc::CallbackServerContext& context);

// A failure gets an ErrorInfo, and a RetryInfo if it says when to retry.
grpc::Status ToRpcStatus(const absl::Status& status, const std::string& request_id);

}  // namespace drover
