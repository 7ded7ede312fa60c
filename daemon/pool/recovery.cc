// Following running requests, so that each can go on without its worker.
#include "daemon/pool/pool.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kCrashesRemembered = 64;

absl::Status RefusalOf(const wire::Report& report, const wire::Command& command) {
  const std::string why = Printable(report.error());
  if (report.fault() == wire::FAULT_TOO_LONG)
    return WithParam(Failure(Reason::kPromptTooLong, why), "messages");
  if (!command.generate().plan().grammar().empty())
    return WithParam(Failure(Reason::kInvalidArgument, why), "grammar");
  const bool ours = wire::TakesSlot(command.body_case()) && report.fault() != wire::FAULT_REQUEST;
  return Failure(ours ? Reason::kInternal : Reason::kInvalidArgument, why);
}

}  // namespace

void Pool::OnCallReport(Ticket ticket, const wire::Report& report) {
  Job& job = jobs_.at(ticket);
  if (report.has_error()) return Fail(ticket, RefusalOf(report, job.command));
  if (report.has_progress()) {
    const wire::Progress& progress = report.progress();
    for (const wire::Token& token : progress.tokens())
      job.command.mutable_generate()->add_reply(token.id());
    if (!progress.tokens().empty()) {
      const std::optional<absl::Time> last = std::exchange(job.last_token, host_.Now());
      for (Replica& replica : job.model->replicas) {
        if (last && replica.device == job.device)
          replica.pace.Add(host_.Now() - *last, progress.tokens_size(),
                           job.device->calls().Running());
      }
    }
    if (job.command.has_encode())
      job.command.mutable_encode()->set_done(job.command.encode().done() + progress.vectors_size());
    if (job.blame.OnProgress(int64_t{progress.read()} + progress.tokens_size() +
                             job.command.encode().done())) {
      isolated_.erase(job.device);
      needs_dispatch_ = true;
    }
  }
  if (report.last()) Withdraw(ticket, job);
  std::shared_ptr(job.caller)->OnReport(report);
}

void Pool::OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                       bool only_calls) {
  for (auto& [name, model] : models_) {
    for (Replica& replica : model.replicas) {
      if (replica.device == &from) replica.recent.Clear();
    }
  }
  const bool alone = isolated_.contains(&from) && only_calls;
  for (const Ticket ticket : tickets) {
    const auto found = jobs_.find(ticket);
    if (found == jobs_.end()) continue;
    Job& job = found->second;
    job.lost_worker = true;
    if (crash != nullptr) {
      crash->add_request_ids(job.request_id);
      if (alone) crash->set_pinned_on("request " + job.request_id);
      job.blame.OnCrash(alone);
      job.crashes.emplace_back(&from, from.history().last_id());
      if (job.crashes.size() > kCrashesRemembered) job.crashes.pop_front();
    }
    if (job.blame.crashes_alone() >= settings_.supervision.poison_crashes) {
      FailAsPoison(ticket, from);
    } else {
      Requeue(ticket);
    }
  }
}

void Pool::Requeue(Ticket ticket) {
  const auto found = jobs_.find(ticket);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  if (job.command.generate().reply_size() > 0 && !job.model->description->can_resume()) {
    return Fail(ticket,
                Failure(Reason::kResumeImpossible,
                        "the request lost its worker, and this engine cannot go on in mid-reply"));
  }
  Withdraw(ticket, job);
  Enqueue(ticket, job);
}

void Pool::AttributeCrashesTo(const Job& job) {
  for (const auto& [device, crash] : job.crashes)
    device->Discount(crash, "request " + job.request_id);
}

void Pool::FailAsPoison(Ticket ticket, Supervisor& last) {
  const Job& job = jobs_.at(ticket);
  AttributeCrashesTo(job);
  const std::string message = absl::StrCat(
      "this request crashed or hung ", job.blame.crashes(), " workers in a row, ",
      job.blame.crashes_alone(),
      " of them while it ran alone, so it is taken for the cause; do not retry it unchanged");
  EmitFor(job, last, v1::EVENT_KIND_REQUEST_POISON, message);
  Fail(ticket, Failure(Reason::kPoisonRequest, message));
}

}  // namespace drover
