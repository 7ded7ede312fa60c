// Checks requests, and fills in their defaults.
#pragma once

#include <limits>
#include <span>

#include "daemon/chat/prompt/format.h"
#include "daemon/service/request.h"
#include "lib/errors/failure.h"

namespace drover {

inline constexpr int kAnyCount = std::numeric_limits<int>::max();

// With a `unit`, the value is how many of those the field has. Not a number is in no range.
template <typename Number>
absl::Status InRange(std::string_view param, Number value, Number low, Number high,
                     std::string_view unit = "") {
  if (value >= low && value <= high) return absl::OkStatus();
  return BadParam(
      param, unit.empty() ? "must be " : "must have ",
      high == kAnyCount ? absl::StrCat(low, " or more") : absl::StrCat("from ", low, " to ", high),
      unit.empty() ? "" : " ", unit, ", not ", value);
}

// What can be checked without the model.
absl::Status CheckRequest(const GenerateRequest& request);

absl::Status CheckTokenIds(std::span<const int32_t> ids, std::string_view param,
                           const wire::ModelDescription& model);
// It must leave room for a token of the reply.
absl::Status CheckPromptFits(int64_t tokens, const wire::ModelDescription& model);

// `sampling` has passed CheckRequest(), and has a seed. The prompt fits.
absl::StatusOr<wire::Plan> MakePlan(const v1::Sampling& sampling, int prompt_tokens,
                                    const wire::ModelDescription& model, const ChatFormat& format);

}  // namespace drover
