#include "lib/errors/failure.h"

#include <array>
#include <string>

#include "absl/strings/cord.h"

namespace drover {
namespace {

using Code = absl::StatusCode;

constexpr std::string_view kReasonKey = "drover/reason";
constexpr std::string_view kRetryKey = "drover/retry-after";
constexpr std::string_view kParamKey = "drover/param";

constexpr auto kReasons = std::to_array<ReasonInfo>({
    {Reason::kInvalidArgument, "INVALID_ARGUMENT", Code::kInvalidArgument, false},
    {Reason::kPromptTooLong, "PROMPT_TOO_LONG", Code::kInvalidArgument, false},
    {Reason::kTemplateRefused, "TEMPLATE_REFUSED", Code::kInvalidArgument, false},
    {Reason::kModelNotFound, "MODEL_NOT_FOUND", Code::kNotFound, false},
    {Reason::kDeviceNotFound, "DEVICE_NOT_FOUND", Code::kNotFound, false},
    {Reason::kResponseNotFound, "RESPONSE_NOT_FOUND", Code::kNotFound, false},
    {Reason::kJobNotFound, "JOB_NOT_FOUND", Code::kNotFound, false},
    {Reason::kUnsupported, "UNSUPPORTED", Code::kFailedPrecondition, false},
    {Reason::kDecisionOnly, "DECISION_ONLY", Code::kFailedPrecondition, false},
    {Reason::kTemplateFailed, "TEMPLATE_FAILED", Code::kFailedPrecondition, false},
    {Reason::kModelInvalid, "MODEL_INVALID", Code::kFailedPrecondition, false},
    {Reason::kModelTooLarge, "MODEL_TOO_LARGE", Code::kFailedPrecondition, false},
    {Reason::kModelInUse, "MODEL_IN_USE", Code::kFailedPrecondition, false},
    {Reason::kCannotContinue, "CANNOT_CONTINUE", Code::kFailedPrecondition, false},
    {Reason::kBadSettings, "BAD_SETTINGS", Code::kFailedPrecondition, false},
    {Reason::kUnauthenticated, "INVALID_API_KEY", Code::kUnauthenticated, false},
    {Reason::kForbidden, "FORBIDDEN", Code::kPermissionDenied, false},
    {Reason::kPoisonRequest, "POISON_REQUEST", Code::kFailedPrecondition, false},
    {Reason::kQueueFull, "QUEUE_FULL", Code::kResourceExhausted, true},
    {Reason::kClientTooSlow, "CLIENT_TOO_SLOW", Code::kResourceExhausted, false},
    {Reason::kQuotaExceeded, "QUOTA_EXCEEDED", Code::kResourceExhausted, false},
    {Reason::kQueueTimeout, "QUEUE_TIMEOUT", Code::kUnavailable, true},
    {Reason::kModelUnavailable, "MODEL_UNAVAILABLE", Code::kUnavailable, true},
    {Reason::kNoWorker, "NO_WORKER", Code::kUnavailable, true},
    {Reason::kResumeImpossible, "RESUME_IMPOSSIBLE", Code::kUnavailable, true},
    {Reason::kShuttingDown, "SHUTTING_DOWN", Code::kUnavailable, true},
    {Reason::kJournalUnavailable, "JOURNAL_UNAVAILABLE", Code::kUnavailable, true},
    {Reason::kDownloadFailed, "DOWNLOAD_FAILED", Code::kUnavailable, true},
    {Reason::kDownloadDenied, "DOWNLOAD_DENIED", Code::kPermissionDenied, false},
    {Reason::kStoreFailed, "STORE_FAILED", Code::kFailedPrecondition, false},
    {Reason::kInvalidReply, "INVALID_REPLY", Code::kAborted, false},
    {Reason::kCancelled, "CANCELLED", Code::kCancelled, false},
    {Reason::kInternal, "INTERNAL", Code::kInternal, false},
});

constexpr bool InEnumOrder() {
  for (size_t i = 0; i < kReasons.size(); ++i) {
    if (static_cast<size_t>(kReasons[i].reason) != i) return false;
  }
  return kReasons.back().reason == Reason::kInternal;
}
static_assert(InEnumOrder());

}  // namespace

std::span<const ReasonInfo> AllReasons() { return kReasons; }

absl::Status MakeFailure(Reason reason, std::string_view message) {
  const ReasonInfo& info = kReasons[static_cast<size_t>(reason)];
  absl::Status status(info.code, message);
  status.SetPayload(kReasonKey, absl::Cord(info.name));
  return status;
}

const ReasonInfo& ReasonOf(const absl::Status& status) {
  if (const auto name = status.GetPayload(kReasonKey)) {
    for (const ReasonInfo& info : kReasons) {
      if (*name == info.name) return info;
    }
  }
  return kReasons.back();
}

bool Is(const absl::Status& status, Reason reason) {
  return !status.ok() && ReasonOf(status).reason == reason;
}

absl::Status WithRetryAfter(absl::Status status, absl::Duration wait) {
  const std::string text = absl::FormatDuration(wait);
  status.SetPayload(kRetryKey, absl::Cord(text));
  return status;
}

std::optional<absl::Duration> RetryAfterOf(const absl::Status& status) {
  const auto text = status.GetPayload(kRetryKey);
  absl::Duration wait;
  if (!text || !absl::ParseDuration(std::string(*text), &wait)) return std::nullopt;
  return wait;
}

absl::Status WithParam(absl::Status status, std::string_view param) {
  if (!status.GetPayload(kParamKey)) status.SetPayload(kParamKey, absl::Cord(param));
  return status;
}

std::string ParamOf(const absl::Status& status) {
  return std::string(status.GetPayload(kParamKey).value_or(absl::Cord()));
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  absl::Status result(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](std::string_view key, const absl::Cord& value) { result.SetPayload(key, value); });
  return result;
}

}  // namespace drover
