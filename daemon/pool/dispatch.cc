// Giving waiting requests to workers.
#include <algorithm>

#include "daemon/pool/pool.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// A guess at how many conversations a worker has, in a slot or parked.
constexpr size_t kPromptsPerSlot = 4;

std::span<const int32_t> PromptOf(const wire::Command& command) {
  return {command.generate().prompt().data(),
          static_cast<size_t>(command.generate().prompt_size())};
}

}  // namespace

void Pool::Dispatch() {
  needs_dispatch_ = false;
  next_timeout_ = absl::InfiniteFuture();
  for (const Ticket ticket : waiting_.Heads()) {
    Consider(ticket, jobs_.at(ticket));
    // Callers open and close tickets meanwhile. So the next pass starts from the oldest again, and
    // a freed slot goes to it.
    if (!waiting_.Contains(ticket)) needs_dispatch_ = true;
    if (needs_dispatch_) return;
  }
  ExpireWait();
}

void Pool::ExpireWait() {
  const std::optional<Queue::Wait> longest = waiting_.LongestWait();
  if (!longest) return;
  const absl::Duration limit = settings_.limits.queue_timeout;
  next_timeout_ = std::min(next_timeout_, longest->since + limit);
  if (host_.Now() < longest->since + limit) return;
  Fail(longest->ticket, Failure(Reason::kQueueTimeout, "no worker could take the request within ",
                                FormatSpan(limit), " (queue_timeout)"));
}

// A model's held tickets are its latest, so they are in no other's way.
void Pool::Consider(Ticket ticket, Job& job) {
  const DescriptionPtr description = job.model->description;
  if (job.command.body_case() == wire::Command::BODY_NOT_SET) {
    if (description && !job.held) {
      waiting_.Remove(ticket);
      return std::shared_ptr(job.caller)->OnDescribed(description);
    }
  } else if (description->fingerprint() != job.fingerprint) {
    return Fail(ticket, Failure(Reason::kResumeImpossible, "the file of model ",
                                Quoted(job.model->settings->name),
                                " changed while the request was under way"));
  } else if (Replica* replica = ChooseReplica(job)) {
    return Place(ticket, job, *replica);
  }

  if (const absl::Status availability = Availability(*job.model); !availability.ok())
    Fail(ticket, availability);
}

// OK if some worker serves the model or soon may; otherwise the refusal that ends soonest.
absl::Status Pool::Availability(const Model& model) const {
  const std::string& name = model.settings->name;
  const auto wait = [](const absl::Status& status) {
    return RetryAfterOf(status).value_or(absl::InfiniteDuration());
  };
  absl::Status best;
  if (model.file_problem.ok()) {
    for (const Replica& replica : model.replicas) {
      absl::Status availability = replica.device->Availability(name);
      if (availability.ok()) return availability;
      if (best.ok() || wait(availability) < wait(best)) best = availability;
    }
  } else {
    best =
        WithRetryAfter(Failure(Reason::kModelUnavailable, Printable(model.file_problem.message())),
                       settings_.supervision.quarantine_retry);
  }
  return WithContext(best, absl::StrCat("model ", Quoted(name), " is unavailable"));
}

bool Pool::FallsBack(const Model& model) {
  return std::ranges::all_of(model.replicas, [&](const Replica& replica) {
    return replica.fallback || replica.device->HasFailed(model.settings->name);
  });
}

Pool::Replica* Pool::ChooseReplica(Job& job) {
  const ModelSettings& model = *job.model->settings;
  std::vector<Replica*> able;
  std::vector<Candidate> candidates;
  const bool falls_back = FallsBack(*job.model);
  for (Replica& replica : job.model->replicas) {
    const Supervisor& device = *replica.device;
    if ((replica.fallback && !falls_back) || !device.Serves(model.name) ||
        isolated_.contains(&device) ||
        device.model(model.name).description->fingerprint() != job.fingerprint) {
      continue;
    }
    if (const absl::Time reserved = device.ReservedUntil(); reserved > host_.Now()) {
      next_timeout_ = std::min(next_timeout_, reserved);
      continue;
    }
    if (job.blame.suspect() && device.IsLoading()) continue;
    const bool full = device.calls().Running(&model.name) >= model.slots;
    if (full && wire::TakesSlot(job.command.body_case()) && !job.blame.suspect()) continue;
    able.push_back(&replica);
    candidates.push_back({replica.recent.LongestPrefix(PromptOf(job.command)),
                          device.calls().Running(), replica.pace.get()});
  }
  return able.empty() ? nullptr : able[ChooseWorker(candidates, PromptOf(job.command).size())];
}

void Pool::Place(Ticket ticket, Job& job, Replica& replica) {
  Supervisor& device = *replica.device;
  if (job.blame.suspect()) {
    // The others pause, or move. Waiting for them to finish could take as long as their replies.
    for (const Ticket other : device.calls().Tickets()) Requeue(other);
    if (!waiting_.Contains(ticket)) return;
    isolated_[&device] = ticket;
    device.SendBarrier(job.command);
  }
  waiting_.Remove(ticket);
  job.device = &device;
  job.last_token.reset();
  device.Call(ticket, job.command);
  if (job.command.has_generate()) {
    const ModelSettings& model = *job.model->settings;
    const bool parks = model.engine == "llama" && model.parked_memory != 0;
    replica.recent.Add(PromptOf(job.command), model.slots * (parks ? kPromptsPerSlot : 1));
  }
  const bool resumed = std::exchange(job.lost_worker, false);
  if (resumed) {
    EmitFor(job, device, v1::EVENT_KIND_REQUEST_RESUMED,
            absl::StrCat("resumed after ",
                         job.command.has_encode()
                             ? absl::StrCat(job.command.encode().done(), " inputs")
                             : absl::StrCat(job.command.generate().reply_size(), " tokens"),
                         job.blame.suspect() ? ", alone, as a suspect" : ""));
  }
  std::shared_ptr(job.caller)->OnPlaced(device.name(), resumed);
}

}  // namespace drover
