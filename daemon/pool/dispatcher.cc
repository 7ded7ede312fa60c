#include "daemon/pool/dispatcher.h"

#include <algorithm>

#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

std::span<const int32_t> PromptOf(const wire::Command& command) {
  return {command.generate().prompt().data(),
          static_cast<size_t>(command.generate().prompt_size())};
}

std::string ResumeMessage(const Job& job) {
  return absl::StrCat("resumed after ",
                      job.command.has_encode()
                          ? absl::StrCat(job.command.encode().done(), " inputs")
                          : absl::StrCat(job.command.generate().reply_size(), " tokens"),
                      job.isolated ? ", alone, as a suspect" : "");
}

}  // namespace

void Dispatcher::Run() {
  requests_.ClearChanged();
  awaited_.clear();
  const std::vector<Ticket> heads = requests_.Heads();
  Deadlines deadlines(host_.Now());
  aging_.Advance(heads, deadlines);
  next_deadline_ = deadlines.next();
  if (requests_.changed()) return;
  for (const Ticket ticket : heads) {
    Consider(ticket, requests_.Get(ticket));
    if (requests_.changed()) return;
  }
  ExpireLongestWait();
}

void Dispatcher::Consider(Ticket ticket, Job& job) {
  if (job.state == job_lifecycle::State::kDeferred || !job.accuser.empty()) return;
  const ModelRegistry::Model& model = models_.Get(job.model);
  if (job.state == job_lifecycle::State::kAwaitingModel) {
    if (model.description) {
      requests_.Apply(ticket, job_lifecycle::Event::kDescribed);
      job.description = model.description;
      return std::shared_ptr(job.caller)->OnDescribed(model.current.settings, model.description);
    }
  } else if (!SameModel(*model.description, *job.description)) {
    if (job.TryStartOver(/*after_crash=*/false))
      return requests_.Apply(ticket, job_lifecycle::Event::kOutdated);
    return requests_.Fail(
        ticket,
        Failure(Reason::kResumeImpossible,
                model.description->fingerprint() == job.description->fingerprint() ? "the context"
                                                                                   : "the file",
                " of model ", Quoted(job.model), " changed while the request was under way"));
  } else if (Replica* replica = ChooseReplica(job)) {
    return Place(ticket, job, *replica);
  } else if (Preempt(ticket, job)) {
    return;
  }
  if (const absl::Status status = devices_.Availability(model); !status.ok())
    requests_.Fail(ticket, status);
}

// Whether the worker could run the job now, if it had a free slot.
bool Dispatcher::Accepts(const Replica& replica, const Job& job) {
  const Supervisor& device = *replica.device;
  if ((replica.fallback && !devices_.FallsBack(job.model)) || !device.Serves(job.model) ||
      requests_.IsIsolated(device) ||
      !SameModel(*job.description, *device.model(job.model).description()))
    return false;
  if (const absl::Time reserved = device.models().ReservedUntil(); reserved > host_.Now()) {
    next_deadline_ = std::min(next_deadline_, reserved);
    return false;
  }
  return true;
}

bool Dispatcher::CanTake(const Replica& replica, const Job& job) {
  if (!Accepts(replica, job)) return false;
  const Supervisor& device = *replica.device;
  // A suspect needs no free slot, because the other requests are moved off the worker. It does wait
  // for a model load to end, since a crash could otherwise be the load's fault.
  if (job.blame.suspect()) return device.models().InTransition() == nullptr;
  if (!wire::TakesSlot(job.command.body_case())) return true;
  if (awaited_.contains(&device) && !job.description->can_resume()) return false;
  return device.calls().Running(&job.model) < device.model(job.model).settings().slots;
}

// Takes the slot of the job that has the least right to it, if `job` outranks that one. Of equals,
// it picks the one with the fewest tokens to prefill again.
bool Dispatcher::Preempt(Ticket ticket, Job& job) {
  if (job.blame.suspect() || !wire::TakesSlot(job.command.body_case()) ||
      !job.description->can_resume())
    return false;
  const auto expendability = [&](const std::pair<Ticket, Replica*>& choice) {
    const Job& other = requests_.Get(choice.first);
    const auto [priority, caller_slots, call_slots, started, caller_turn, call_turn] =
        other.share.Rank(true);
    const wire::Generate& call = other.command.generate();
    return std::tuple(priority, caller_slots, call_slots, -call.prompt_size() - call.reply_size(),
                      choice.first);
  };
  std::vector<std::pair<Ticket, Replica*>> choices;
  for (Replica& replica : devices_.ReplicasOf(job.model)) {
    if (!Accepts(replica, job)) continue;
    for (const Ticket running : replica.device->calls().TicketsInSlots(job.model)) {
      const Job& other = requests_.Get(running);
      if (!other.promoted && job.share.Outranks(other.share))
        choices.emplace_back(running, &replica);
    }
  }
  if (choices.empty()) return false;
  const auto [loser, replica] = *std::ranges::max_element(choices, {}, expendability);
  requests_.Apply(loser, job_lifecycle::Event::kInterrupted);
  requests_.Get(loser).caller->OnPreempted();
  Place(ticket, job, *replica);
  return true;
}

int Dispatcher::UnresumableJobsOn(const Supervisor& device) const {
  return static_cast<int>(std::ranges::count_if(device.calls().Tickets(), [&](Ticket ticket) {
    return requests_.Get(ticket).HasUnresumableOutput();
  }));
}

Replica* Dispatcher::ChooseReplica(const Job& job) {
  std::vector<Replica*> able;
  for (Replica& replica : devices_.ReplicasOf(job.model)) {
    if (CanTake(replica, job)) able.push_back(&replica);
  }
  if (job.blame.suspect() && !able.empty()) {
    const auto in_the_way = [&](const Replica* replica) {
      return UnresumableJobsOn(*replica->device);
    };
    const Replica* least_blocked = *std::ranges::min_element(able, {}, in_the_way);
    std::erase_if(able, [&](const Replica* replica) { return in_the_way(replica) > 0; });
    if (able.empty()) awaited_.insert(least_blocked->device);
  }
  if (able.size() <= 1) return able.empty() ? nullptr : able[0];
  const std::span<const int32_t> prompt = PromptOf(job.command);
  std::vector<Candidate> candidates;
  candidates.reserve(able.size());
  for (const Replica* replica : able) {
    const size_t in_slots =
        replica->recent.LongestPrefix(job.command.generate().cache_scope(), prompt);
    const size_t saved = std::min(checkpoints_.Find(job, *replica->device).tokens, prompt.size());
    // Tokens that must be restored count for a little less than those in a slot.
    candidates.push_back({in_slots + (std::max(saved, in_slots) - in_slots) * 7 / 8,
                          replica->device->calls().Running(), replica->time_per_token.get()});
  }
  return able[ChooseWorker(candidates, prompt.size())];
}

void Dispatcher::Place(Ticket ticket, Job& job, Replica& replica) {
  Supervisor& device = *replica.device;
  if (job.blame.suspect()) {
    // Requeue the worker's other requests, which pause or move to another worker. Waiting for them
    // to finish could take as long as their replies.
    for (const Ticket other : device.calls().Tickets())
      requests_.Apply(other, job_lifecycle::Event::kInterrupted);
    device.SendBarrier(job.command);
  }
  requests_.Place(ticket, device, /*isolated=*/job.blame.suspect(),
                  checkpoints_.Offer(job, device));
  if (job.command.has_generate()) {
    replica.recent.Add(job.command.generate().cache_scope(), PromptOf(job.command),
                       device.model(job.model).settings().slots);
  }
  const bool resumed = std::exchange(job.lost_worker, false);
  if (resumed)
    events_.OnEvent(device, job.MakeEvent(v1::EVENT_KIND_REQUEST_RESUMED, ResumeMessage(job)));
  std::shared_ptr(job.caller)->OnPlaced(device.name(), resumed);
}

void Dispatcher::ExpireLongestWait() {
  const std::optional<Queue::Wait> longest = requests_.queue().LongestWait();
  if (!longest) return;
  const absl::Time deadline = longest->since + limits_.queue_timeout;
  next_deadline_ = std::min(next_deadline_, deadline);
  if (host_.Now() < deadline) return;
  requests_.Fail(longest->ticket,
                 Failure(Reason::kQueueTimeout, "no worker could take the request within ",
                         HumanDuration(limits_.queue_timeout), " (queue_timeout)"));
}

}  // namespace drover
