// Admission, and the life of a ticket.
#include "daemon/pool/pool.h"

#include <algorithm>

#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// Calls that need no slot are short, so this many may always be under way.
constexpr int kLeastOtherCalls = 64;

}  // namespace

Pool::Pool(const Settings& settings, Host& host, Observers observers)
    : host_(host), observers_(std::move(observers)) {
  Reconfigure(settings);
}

absl::Time Pool::Advance() {
  while (true) {
    Deadlines deadlines(host_.Now());
    AdvanceChanges();
    TellDemand();
    AdvanceShutdown(deadlines);
    if (changed_) ReplaceOutdated();
    for (const auto& device : devices_) device->Advance(deadlines);
    if (std::exchange(changed_, false)) {
      needs_dispatch_ = true;
      observers_.on_change();
    }
    if (!needs_dispatch_ && !deadlines.Due(next_timeout_)) return deadlines.next();
    Dispatch();
  }
}

absl::StatusOr<Ticket> Pool::Open(const std::string& model, bool generates, std::string request_id,
                                  std::shared_ptr<Caller> caller) {
  if (shutting_down()) return Failure(Reason::kShuttingDown, "the daemon is shutting down");
  if (!models_.contains(model) || models_.at(model).retired)
    return Failure(Reason::kModelNotFound, "model ", Quoted(model), " has just been removed");
  Model& entry = models_.at(model);
  RETURN_IF_ERROR(Availability(entry));
  int slots = 0;
  for (const Replica& replica : entry.replicas) {
    if (replica.device->Availability(model).ok()) slots += entry.settings->slots;
  }
  const int queue = settings_.limits.queue_size;
  int& open = generates ? entry.generating : entry.others;
  if (open >= (generates ? slots + queue : std::max(queue, kLeastOtherCalls))) {
    return WithRetryAfter(
        Failure(Reason::kQueueFull, "model ", Quoted(model), " already has ", open,
                " requests, and its queue is full (queue_size is ", queue, ")"),
        absl::Seconds(1));
  }
  ++open;
  jobs_.emplace(++last_ticket_, Job{&entry, generates, std::move(request_id), std::move(caller),
                                    entry.next_file.has_value()});
  if (entry.next_file) ++entry.held;
  return last_ticket_;
}

void Pool::Describe(Ticket ticket) { Run(ticket, {}, ""); }

void Pool::Run(Ticket ticket, wire::Command command, std::string fingerprint) {
  Job& job = jobs_.at(ticket);
  job.command = std::move(command);
  job.command.set_model(job.model->settings->name);
  job.fingerprint = std::move(fingerprint);
  job.blame = Blame();
  Enqueue(ticket, job);
}

void Pool::Enqueue(Ticket ticket, Job& job) {
  waiting_.Add(
      ticket,
      {job.model->settings->name, job.fingerprint, job.command.body_case(), job.blame.suspect()},
      host_.Now());
  needs_dispatch_ = true;
}

// Takes the job out of the queue, or off its worker.
void Pool::Withdraw(Ticket ticket, Job& job) {
  waiting_.Remove(ticket);
  if (Supervisor* device = std::exchange(job.device, nullptr)) {
    if (device->calls().open().contains(job.command.id())) device->Cancel(job.command.id());
    isolated_.erase(device);
    needs_dispatch_ = true;
  }
}

void Pool::Close(Ticket ticket) {
  auto node = jobs_.extract(ticket);
  if (!node) return;
  Job& job = node.mapped();
  // A client that gives up before the verdict must not leave the device with the blame.
  if (job.blame.crashes_alone() > 0) AttributeCrashesTo(job);
  Withdraw(ticket, job);
  --(job.generates ? job.model->generating : job.model->others);
  if (job.held) --job.model->held;
  // The model may now be idle, or free to change.
  needs_dispatch_ = true;
}

void Pool::Fail(Ticket ticket, const absl::Status& status) {
  Job& job = jobs_.at(ticket);
  Withdraw(ticket, job);
  std::shared_ptr(job.caller)->OnFailed(status);
}

void Pool::ShutDown(absl::Duration grace) {
  shutdown_deadline_ =
      std::min(host_.Now() + grace, shutdown_deadline_.value_or(absl::InfiniteFuture()));
  changed_ = true;
}

void Pool::AdvanceShutdown(Deadlines& deadlines) {
  if (!shutdown_deadline_) return;
  const absl::Time deadline = *shutdown_deadline_;
  while (!jobs_.empty() && deadlines.Due(deadline)) {
    const Ticket ticket = jobs_.begin()->first;
    Fail(ticket,
         Failure(Reason::kShuttingDown, "the daemon shut down before the request was done"));
    Close(ticket);
  }
  if (!jobs_.empty()) return;
  for (const auto& device : devices_) device->Disable(/*now=*/true);
}

bool Pool::HasShutDown() const {
  return shutting_down() && jobs_.empty() && std::ranges::all_of(devices_, [](const auto& device) {
           return device->State() == v1::WORKER_STATE_DISABLED ||
                  device->State() == v1::WORKER_STATE_STUCK;
         });
}

}  // namespace drover
