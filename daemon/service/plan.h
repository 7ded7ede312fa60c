// Checks requests, and fills in their defaults.
#pragma once

#include "daemon/chat/format.h"
#include "daemon/service/request.h"

namespace drover {

// What can be checked without the model.
absl::Status CheckRequest(const GenerateRequest& request);

absl::Status CheckTokenId(int32_t id, std::string_view field, const wire::ModelDescription& model);

// `sampling` has passed CheckRequest(), and has a seed.
absl::StatusOr<wire::Plan> MakePlan(const v1::Sampling& sampling, int prompt_tokens,
                                    const wire::ModelDescription& model, const ChatFormat& format);

}  // namespace drover
