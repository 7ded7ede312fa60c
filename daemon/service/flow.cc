#include "daemon/service/flow.h"

#include <spdlog/spdlog.h>

#include "absl/time/clock.h"
#include "status/failure.h"
#include "status/macros.h"
#include "text/display.h"

namespace drover {
namespace {

constexpr int kMaxFreshStarts = 3;
constexpr size_t kLoggedPromptBytes = 4000;

}  // namespace

Flow::Flow(const Runtime& runtime, RequestHead head, bool generates)
    : runtime_(runtime), head_(std::move(head)), generates_(generates) {}

CancelHandle Flow::Start(const absl::Status& checked) {
  const absl::StatusOr<std::string> model = runtime_.catalog.Resolve(head_.model);
  if (!model.ok() || !checked.ok()) {
    End(model.ok() ? checked : model.status());
    return [] {};
  }
  head_.model = *model;
  runtime_.loop.Post([self = shared_from_this()] { self->Admit(); });
  return [weak = weak_from_this(), loop = &runtime_.loop] {
    if (const std::shared_ptr<Flow> self = weak.lock()) {
      loop->Post([self] {
        self->End(Failure(Reason::kCancelled, "the client cancelled, or its deadline passed"));
      });
    }
  };
}

void Flow::Admit() {
  const absl::StatusOr<Ticket> ticket =
      runtime_.pool.Open(head_.model, generates_, head_.id, shared_from_this());
  if (!ticket.ok()) return End(ticket.status());
  ticket_ = *ticket;
  runtime_.pool.Describe(ticket_);
}

void Flow::OnDescribed(const DescriptionPtr& model) {
  description_ = model;
  runtime_.tasks.Post([this, self = shared_from_this(), model] {
    if (ended_) return;
    std::shared_ptr<const ChatFormat> format = runtime_.catalog.FormatOf(head_.model, model);
    absl::StatusOr<wire::Command> command = Prepare(*model, *format);
    runtime_.loop.Post(
        [this, self, format = std::move(format), command = std::move(command)]() mutable {
          if (ended_) return;
          if (!command.ok()) return End(command.status());
          format_ = format;
          Run(*std::move(command));
        });
  });
}

void Flow::Run(wire::Command command) {
  runtime_.pool.Run(ticket_, std::move(command), description_->fingerprint());
}

void Flow::OnFailed(const absl::Status& status) {
  if (Is(status, Reason::kResumeImpossible) && fresh_starts_++ < kMaxFreshStarts && StartOver()) {
    return runtime_.pool.Describe(ticket_);
  }
  End(status);
}

void Flow::End(const absl::Status& status) {
  if (ended_.exchange(true)) return;
  if (ticket_ != 0) runtime_.pool.Close(ticket_);
  if (!status.ok()) {
    // Messages about a request's own faults may quote it.
    const ReasonInfo& reason = ReasonOf(status);
    const bool ours = reason.retryable || reason.reason == Reason::kInternal ||
                      reason.reason == Reason::kPoisonRequest;
    spdlog::log(ours ? spdlog::level::warn : spdlog::level::info, "request {} ended with {}{}",
                head_.id, reason.name,
                ours || runtime_.settings.log_prompts ? absl::StrCat(": ", status.message()) : "");
  }
  OnEnd(status);
}

absl::StatusOr<wire::Command> Flow::TokenizeCommand(const GenerateRequest& request,
                                                    const ChatFormat& format,
                                                    Prepared& prepared) const {
  ASSIGN_OR_RETURN(prepared, PrepareRequest(request, runtime_.catalog.SettingsOf(head_.model),
                                            format, absl::Now()));
  if (runtime_.settings.log_prompts) {
    spdlog::info("request {} prompt: {}", head_.id,
                 Printable(prepared.prompt.text, kLoggedPromptBytes));
  }
  wire::Command command;
  *command.mutable_tokenize() = std::move(prepared.prompt.pieces);
  return command;
}

std::vector<int32_t> Flow::PromptIds(const GenerateRequest& request,
                                     const wire::Report& tokenized) const {
  std::vector<int32_t> ids(tokenized.tokenized().ids().begin(), tokenized.tokenized().ids().end());
  if (!request.raw || request.raw->add_special) AddBos(*description_, ids);
  return ids;
}

}  // namespace drover
