// Decisions that a vendor's server makes.
#pragma once

#include <string>
#include "absl/status/statusor.h"
#include "drover/v1/decision.pb.h"

namespace drover {

// The body of a request to another server's /v1/systemone. The questions have passed their check.
std::string SystemOneBody(const v1::DecideRequest& request);

// Its response. One that does not answer every question is INTERNAL.
absl::StatusOr<v1::DecideResponse> ReadSystemOne(const v1::DecideRequest& request,
                                                 std::string_view body);

}  // namespace drover
