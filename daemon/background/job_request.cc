#include "daemon/background/job_request.h"

#include <algorithm>

#include "daemon/service/continuation.h"
#include "lib/errors/failure.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

// A job may be read through any API, so its errors name none.
constexpr ApiNames kJobNames = {.chat = "in a chat request",
                                .complete = "in a completion request",
                                .embed = "in an embedding request",
                                .rerank = "in a rerank request",
                                .decide = "in a decision request",
                                .inputs_field = "inputs",
                                .ids_field = "ids"};

}  // namespace

state::v1::JobRequest ToStored(GenerateRequest request, std::string dialect_state) {
  state::v1::JobRequest stored;
  *stored.mutable_chat() = std::move(request.chat);
  *stored.mutable_chat()->mutable_cache() = request.head.cache;
  if (request.raw) {
    stored.mutable_raw()->set_prompt(std::move(request.raw->text));
    stored.mutable_raw()->mutable_prompt_ids()->Assign(request.raw->ids.begin(),
                                                       request.raw->ids.end());
  }
  stored.mutable_image_names()->Assign(request.image_names.begin(), request.image_names.end());
  stored.set_calls_in_pieces(request.calls_in_pieces);
  stored.set_answer_logprobs_only(request.answer_logprobs_only);
  *stored.mutable_choices() = MakeChoices();
  stored.set_dialect_state(std::move(dialect_state));
  return stored;
}

GenerateRequest FromStored(const JobRecord& record, state::v1::JobRequest stored) {
  GenerateRequest request{
      .head = {.id = record.job.id(),
               .model = record.job.model(),
               .names = &kJobNames,
               .claim = {.key = record.key, .priority = record.job.priority(), .background = true},
               .cache = stored.chat().cache()},
      .chat = std::move(*stored.mutable_chat()),
      .image_names = {stored.image_names().begin(), stored.image_names().end()},
      .calls_in_pieces = stored.calls_in_pieces(),
      .answer_logprobs_only = stored.answer_logprobs_only(),
      .continuable = true,
      .only_continuable_deltas = true};
  if (stored.has_raw()) {
    const auto& ids = stored.raw().prompt_ids();
    request.raw = RawText{.text = stored.raw().prompt(), .ids = {ids.begin(), ids.end()}};
  }
  *request.continuation.mutable_choices() = stored.choices();
  return request;
}

v1::JobError ToJobError(const absl::Status& failure) {
  v1::JobError error;
  error.set_reason(ReasonOf(failure).name);
  error.set_message(ToValidUtf8(failure.message()));
  error.set_param(ToValidUtf8(ParamOf(failure)));
  return error;
}

absl::Status FailureOf(const v1::JobError& error) {
  const auto known = std::ranges::find(AllReasons(), error.reason(), &ReasonInfo::name);
  return WithParam(
      Failure(known == AllReasons().end() ? Reason::kInternal : known->reason, error.message()),
      error.param());
}

}  // namespace drover
