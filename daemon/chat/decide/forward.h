// Forwards Decide requests to a vendor's server.
#pragma once

#include <string>
#include "absl/status/statusor.h"
#include "drover/v1/decision.pb.h"

namespace drover {

// The body of a request to another server's /v1/systemone. `request` must have passed
// CheckQuestions().
std::string SystemOneBody(const v1::DecideRequest& request);

// Parses that server's response. Fails with INTERNAL unless it answers every question.
absl::StatusOr<v1::DecideResponse> ReadSystemOne(const v1::DecideRequest& request,
                                                 std::string_view body);

}  // namespace drover
