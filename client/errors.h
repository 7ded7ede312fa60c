#pragma once

#include <grpcpp/support/status.h>

#include <string>

#include "absl/status/status.h"

namespace drover {

// Converts a gRPC status, keeping the daemon's error details for DetailsOf().
absl::Status FromRpcStatus(const grpc::Status& status, const std::string& address);

}  // namespace drover
