// Validates generation requests, and builds the plan: the sampling settings that a worker gets,
// with defaults filled in.
#pragma once

#include <limits>
#include <span>

#include "daemon/chat/prompt/format.h"
#include "daemon/service/request.h"
#include "lib/errors/failure.h"

namespace drover {

inline constexpr int kAnyCount = std::numeric_limits<int>::max();

// Checks that `value` is from `low` to `high`. NaN always fails. With a `unit`, such as "items",
// the message treats `value` as the number of those in the field.
template <typename Number>
absl::Status InRange(std::string_view param, Number value, Number low, Number high,
                     std::string_view unit = "") {
  if (value >= low && value <= high) return absl::OkStatus();
  return BadParam(
      param, unit.empty() ? "must be " : "must have ",
      high == kAnyCount ? absl::StrCat(low, " or more") : absl::StrCat("from ", low, " to ", high),
      unit.empty() ? "" : " ", unit, ", not ", value);
}

// Makes the checks that do not need the model.
absl::Status CheckRequest(const GenerateRequest& request);

absl::Status CheckTokenIds(std::span<const int32_t> ids, std::string_view param,
                           const wire::ModelDescription& model);
// The prompt must be non-empty, and leave room in the context for at least one generated token.
absl::Status CheckPromptFits(int64_t tokens, const wire::ModelDescription& model);

// `sampling` must have passed CheckRequest() and have a seed. The prompt must fit the context.
absl::StatusOr<wire::Plan> MakePlan(v1::Sampling sampling, int prompt_tokens,
                                    const wire::ModelDescription& model, const ChatFormat& format);

}  // namespace drover
