#include "daemon/service/flow.h"

#include <spdlog/spdlog.h>

#include "absl/time/clock.h"
#include "daemon/chat/jinja/error.h"
#include "daemon/service/resolve_model.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "proto/checkpoints.h"

namespace drover {
namespace {

constexpr size_t kLoggedPromptBytes = 4000;

// Hides engine error messages from the client. They may contain paths, and are for the operator.
absl::Status ForClient(const absl::Status& status, const std::string& model) {
  if (Is(status, Reason::kInternal))
    return Failure(
        Reason::kInternal, "model ", Quoted(model),
        " failed on this request; the daemon's log has the cause, under the request's id");
  if (!Is(status, Reason::kModelUnavailable)) return status;
  return WithRetryAfter(
      Failure(
          Reason::kModelUnavailable, "model ", Quoted(model),
          " is unavailable: it could not be fetched, loaded or run; `drover status` has the cause"),
      RetryAfterOf(status).value_or(absl::Seconds(1)));
}

// A conversation is put together as jinja::Text before any template runs, and that has a size
// limit.
absl::StatusOr<wire::Command> CatchingTextLimit(
    const std::function<absl::StatusOr<wire::Command>()>& prepare) {
  try {
    return prepare();
  } catch (const jinja::Error& error) {
    return Failure(Reason::kPromptTooLong, "the input exceeds the context window: ", error.what());
  }
}

// Requests share the prefix cache only if this is equal.
std::string CacheScopeOf(const RequestHead& head) {
  static std::atomic<uint64_t> uncached = 0;
  if (head.cache.off()) return absl::StrCat(kSingleUseScope, ++uncached);
  return head.cache.salt().empty()
             ? head.claim.key
             : absl::StrCat(head.claim.key, " salt ", Sha256(head.cache.salt()));
}

}  // namespace

Flow::Flow(const ServiceContext& service, RequestHead head, Work work)
    : service_(service), head_(std::move(head)), work_(work), cache_scope_(CacheScopeOf(head_)) {}

CancelHandle Flow::Start(const absl::Status& checked) {
  const absl::StatusOr<std::string> model = ResolveModel(service_, head_.model, work_);
  head_.model = model.value_or("");
  absl::Status status = model.ok() ? checked : model.status();
  if (status.ok()) status = images_.Charge(service_.image_bytes);
  if (!status.ok()) {
    End(status);
    return [] {};
  }
  service_.loop.Post([self = shared_from_this()] { self->Admit(); });
  return [weak = weak_from_this(), loop = &service_.loop] {
    if (const std::shared_ptr<Flow> self = weak.lock()) {
      loop->Post([self] {
        self->End(Failure(Reason::kCancelled, "the client cancelled, or its deadline passed"));
      });
    }
  };
}

void Flow::Admit() {
  // If the model can never do this work, say so even while the queue is full or the worker is down.
  if (const ModelRegistry::Model* known = service_.pool.models().Find(head_.model);
      known != nullptr && !known->next) {
    if (const DescriptionPtr description = known->KnownDescription()) {
      const Capabilities model(*known->current.settings, *description, nullptr);
      if (!model.Can(work_) || (images_.size() > 0 && !model.CanSee(work_)))
        return OnDescribed(known->current.settings, description);
    }
  }
  const bool needs_slot = work_ != Work::kTokenize && work_ != Work::kLoad;
  const absl::StatusOr<Ticket> ticket =
      service_.pool.Open(head_.model, needs_slot, head_.id, shared_from_this(), head_.claim);
  if (!ticket.ok()) return End(ticket.status());
  ticket_ = *ticket;
  if (head_.keep_alive) service_.pool.KeepAlive(head_.model, *head_.keep_alive);
}

void Flow::OnDescribed(const ModelSettingsPtr& settings, const DescriptionPtr& description) {
  settings_ = settings;
  description_ = description;
  RunPrepared([this]() -> absl::StatusOr<wire::Command> {
    format_ = service_.formats.Get(settings_, description_);
    RETURN_IF_ERROR(capabilities().Check(work_, head_));
    if (images_.size() > 0)
      RETURN_IF_ERROR(capabilities().CheckSees(work_, images_.name(0), head_));
    images_.ForgetIds();
    return NextImageOrPrepare();
  });
}

absl::StatusOr<wire::Command> Flow::NextImageOrPrepare() {
  if (description_->input() != wire::INPUT_UNSPECIFIED) return Prepare();
  std::optional<wire::Command> command = images_.NextCommand();
  return command ? *std::move(command) : Prepare();
}

void Flow::OnReport(const wire::Report& report) {
  if (!images_.pending()) return OnResult(report);
  RunPrepared([this, ids = report.tokenized()]() -> absl::StatusOr<wire::Command> {
    RETURN_IF_ERROR(images_.OnTokenized(ids, *description_));
    return NextImageOrPrepare();
  });
}

void Flow::RunPrepared(std::function<absl::StatusOr<wire::Command>()> prepare) {
  service_.tasks.Post([this, self = shared_from_this(), prepare = std::move(prepare)] {
    if (ended_) return;
    service_.loop.Post([this, self, command = CatchingTextLimit(prepare)]() mutable {
      if (ended_) return;
      if (!command.ok()) return End(command.status());
      Run(*std::move(command));
    });
  });
}

void Flow::OnPlaced(const std::string& /*device*/, bool resumed) {
  if (resumed) metrics().OnResume(head_.model);
  if (wants_slot_ && !std::exchange(had_slot_, true)) metrics().OnQueueWait(head_.model, Elapsed());
}

void Flow::OnFailed(const absl::Status& status) {
  // Only a worker's answer has this reason, so no task thread is using `images_`.
  if (Is(status, Reason::kInvalidArgument)) {
    if (const std::optional<int> image = images_.pending())
      return End(WithParam(status, images_.name(*image)));
  }
  if (!Is(status, Reason::kPromptTooLong)) return End(status);
  // Agents look for these words, and then shorten their history.
  End(WithParam(WithContext(status, "the input exceeds the context window"), TextField()));
}

void Flow::Run(wire::Command command) {
  if (command.has_generate()) {
    command.mutable_generate()->set_cache_scope(cache_scope_);
    command.mutable_generate()->set_loggable(service_.settings.Get()->log_prompts);
    images_.AttachTo(*command.mutable_generate());
  }
  if (command.has_tokenize()) command.mutable_tokenize()->set_cache_scope(cache_scope_);
  wants_slot_ = wire::TakesSlot(command.body_case());
  service_.pool.Run(ticket_, std::move(command));
}

void Flow::End(const absl::Status& status) {
  if (ended_.exchange(true)) return;
  if (ticket_ != 0) service_.pool.Close(ticket_, status.ok());
  metrics().OnRequest(head_.model, status, Elapsed());
  if (!status.ok()) {
    // An error caused by the request may quote the prompt, so log it only with `log_prompts`.
    const ReasonInfo& reason = ReasonOf(status);
    const bool ours = reason.retryable || reason.reason == Reason::kInternal ||
                      reason.reason == Reason::kPoisonRequest;
    spdlog::log(
        ours ? spdlog::level::warn : spdlog::level::info, "request {} ended with {}{}", head_.id,
        reason.name,
        ours || service_.settings.Get()->log_prompts ? absl::StrCat(": ", status.message()) : "");
  }
  OnEnd(ForClient(status, head_.model));
}

void Flow::LogPrompt(std::string_view text) const {
  if (service_.settings.Get()->log_prompts)
    spdlog::info("request {} prompt: {}", head_.id, Printable(text, kLoggedPromptBytes));
}

void Flow::LogDone() const {
  spdlog::info("request {} done: model={} time={}", head_.id, head_.model,
               HumanDuration(Elapsed()));
}

}  // namespace drover
