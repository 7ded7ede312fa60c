#include "daemon/store/retry.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace drover {
namespace {

constexpr int kMaxAttempts = 6;
// The hub counts requests in windows of five minutes.
constexpr absl::Duration kLongestWait = absl::Minutes(10);

// Reads a header such as `"api";r=0;t=55`: each policy has `r` requests left for `t` seconds.
absl::Duration UntilQuotaReturns(std::string_view header) {
  uint32_t longest = 0;
  for (const std::string_view policy : absl::StrSplit(header, ',')) {
    uint32_t seconds = 0;
    bool used_up = false;
    for (std::string_view part : absl::StrSplit(policy, ';')) {
      part = absl::StripAsciiWhitespace(part);
      used_up |= part == "r=0";
      if (absl::ConsumePrefix(&part, "t=") && !absl::SimpleAtoi(part, &seconds)) seconds = 0;
    }
    if (used_up) longest = std::max(longest, seconds);
  }
  return absl::Seconds(longest);
}

}  // namespace

std::optional<absl::Duration> RequestedWait(const HttpResult& response) {
  if (response.status != 408 && response.status != 429 && response.status / 100 != 5)
    return std::nullopt;
  return std::max(response.retry_after, UntilQuotaReturns(response.rate_limit));
}

std::optional<absl::Duration> RetryDelay(int failures, absl::Duration requested,
                                         absl::Duration first, double random) {
  if (failures >= kMaxAttempts || requested > kLongestWait) return std::nullopt;
  const absl::Duration backoff = first * (1 << (failures - 1));
  return std::max(backoff, requested) + backoff * random / 4;
}

}  // namespace drover
