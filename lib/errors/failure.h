// Every way in which a call to Drover can fail. Names and codes are public API: docs/api.md lists
// them, and a test checks that the list matches.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace drover {

enum class Reason {
  kInvalidArgument,
  kPromptTooLong,
  kTemplateRefused,
  kModelNotFound,
  kDeviceNotFound,
  kResponseNotFound,
  kJobNotFound,
  kUnsupported,
  kDecisionOnly,
  kTemplateFailed,
  kModelInvalid,
  kModelTooLarge,
  kModelInUse,
  kCannotContinue,
  kBadSettings,
  kUnauthenticated,
  kForbidden,
  kPoisonRequest,
  kQueueFull,
  kClientTooSlow,
  kQuotaExceeded,
  kQueueTimeout,
  kModelUnavailable,
  kNoWorker,
  kResumeImpossible,
  kShuttingDown,
  kJournalUnavailable,
  kDownloadFailed,
  kDownloadDenied,
  kStoreFailed,
  kInvalidReply,
  kCancelled,
  kInternal,
};

struct ReasonInfo {
  Reason reason;
  std::string_view name;
  absl::StatusCode code;
  bool retryable;  // The same call may succeed later.
};

std::span<const ReasonInfo> AllReasons();

absl::Status MakeFailure(Reason reason, std::string_view message);

// A status with the reason's code, whose message is the concatenation of `parts`.
template <typename... Parts>
absl::Status Failure(Reason reason, const Parts&... parts) {
  return MakeFailure(reason, absl::StrCat(parts...));
}

// The reason of a failed status; kInternal if it was not made by Failure().
const ReasonInfo& ReasonOf(const absl::Status& status);
bool Is(const absl::Status& status, Reason reason);

absl::Status WithRetryAfter(absl::Status status, absl::Duration wait);
std::optional<absl::Duration> RetryAfterOf(const absl::Status& status);

// Records which request field is at fault, unless the status already names one.
absl::Status WithParam(absl::Status status, std::string_view param);
std::string ParamOf(const absl::Status& status);

template <typename T>
absl::StatusOr<T> WithParam(absl::StatusOr<T> result, std::string_view param) {
  if (result.ok()) return result;
  return WithParam(result.status(), param);
}

// INVALID_ARGUMENT for a field, whose name starts the message.
template <typename... Parts>
absl::Status BadParam(std::string_view param, const Parts&... parts) {
  return WithParam(Failure(Reason::kInvalidArgument, param, " ", parts...), param);
}

// The same failure, with "`context`: " before its message.
absl::Status WithContext(const absl::Status& status, std::string_view context);

}  // namespace drover
