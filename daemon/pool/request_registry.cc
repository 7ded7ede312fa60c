#include "daemon/pool/request_registry.h"

#include <algorithm>

#include "absl/log/check.h"

namespace drover {

Ticket RequestRegistry::Add(Job job) {
  ++counts_[job.model].total;
  const Ticket ticket = ++last_ticket_;
  job.share = shares_[{job.model, job.needs_slot}].Join(job.claim, ticket);
  job.waiting_since = host_.Now();
  Enter(ticket, jobs_.emplace(ticket, std::move(job)).first->second);
  return ticket;
}

Job* RequestRegistry::Find(Ticket ticket) {
  const auto found = jobs_.find(ticket);
  return found == jobs_.end() ? nullptr : &found->second;
}

RequestRegistry::Counts RequestRegistry::CountsOf(const std::string& model) const {
  const auto found = counts_.find(model);
  return found == counts_.end() ? Counts() : found->second;
}

const FairShare& RequestRegistry::ShareOf(const std::string& model, bool needs_slot) const {
  static const FairShare none;
  const auto found = shares_.find({model, needs_slot});
  return found == shares_.end() ? none : found->second;
}

std::vector<Ticket> RequestRegistry::Heads() const {
  std::vector<Ticket> heads = queue_.Heads();
  // Suspects (see blame.h) come first, because a suspect takes a whole worker and would evict any
  // request placed before it.
  std::ranges::sort(heads, {}, [&](Ticket ticket) {
    const Job& job = jobs_.at(ticket);
    return std::tuple(!job.blame.suspect(), !job.promoted, job.share.Rank(job.had_slot), ticket);
  });
  return heads;
}

void RequestRegistry::Apply(Ticket ticket, job_lifecycle::Event event) {
  Job& job = Get(ticket);
  const std::optional<job_lifecycle::State> next = job_lifecycle::Next(job.state, event);
  CHECK(next.has_value()) << "event " << static_cast<int>(event) << " for a job in state "
                          << static_cast<int>(job.state);
  Leave(ticket, job);
  if (job.state == job_lifecycle::State::kQueued) job.waited += host_.Now() - job.waiting_since;
  job.state = next.value_or(job.state);
  if (event != job_lifecycle::Event::kChangeEnded) job.waiting_since = host_.Now();
  Enter(ticket, job);
}

void RequestRegistry::Enter(Ticket ticket, Job& job) {
  using enum job_lifecycle::State;
  changed_ = true;
  Queue::Lane lane{.model = job.model, .state = job.state};
  switch (job.state) {
    case kDeferred:
      ++counts_.at(job.model).deferred;
      break;
    case kAwaitingModel:
      break;
    case kQueued:
      lane.fingerprint = job.description->fingerprint();
      lane.kind = job.command.body_case();
      lane.suspect = job.blame.suspect();
      lane.promoted = job.promoted;
      lane.accused = !job.accuser.empty();
      lane.claim = job.claim;
      break;
    case kRunning:
      if (job.holds_slot()) shares_.at({job.model, job.needs_slot}).OnSlotTaken(job.share);
      job.had_slot = job.had_slot || job.holds_slot();
      return;
    case kPreparing:
      return;
  }
  queue_.Add(ticket, std::move(lane), job.waiting_since);
}

void RequestRegistry::Leave(Ticket ticket, Job& job) {
  changed_ = true;
  queue_.Remove(ticket);
  if (job.state == job_lifecycle::State::kDeferred) --counts_.at(job.model).deferred;
  if (job.state != job_lifecycle::State::kRunning) return;
  if (job.holds_slot()) FairShare::OnSlotFreed(job.share);
  EndIsolation(job);
  Supervisor& device = *std::exchange(job.device, nullptr);
  if (device.calls().open().contains(job.command.id())) device.Cancel(job.command.id());
}

void RequestRegistry::Place(Ticket ticket, Supervisor& device, bool isolated, SharedFd checkpoint) {
  Apply(ticket, job_lifecycle::Event::kPlaced);
  Job& job = Get(ticket);
  job.device = &device;
  job.isolated = isolated;
  job.last_token.reset();
  if (isolated) isolated_.insert(&device);
  device.Send(ticket, job.command, std::move(checkpoint));
}

void RequestRegistry::EndIsolation(Job& job) {
  if (!std::exchange(job.isolated, false)) return;
  isolated_.erase(job.device);
  changed_ = true;
}

void RequestRegistry::SetPromoted(Ticket ticket, bool promoted) {
  Job& job = Get(ticket);
  job.promoted = promoted;
  if (promoted) shares_.at({job.model, job.needs_slot}).OnPromoted(job.share);
  job.waited = absl::ZeroDuration();
  Refile(ticket);
}

void RequestRegistry::Refile(Ticket ticket) {
  changed_ = true;
  if (Job& job = Get(ticket); job.state == job_lifecycle::State::kQueued) Enter(ticket, job);
}

void RequestRegistry::ReleaseDeferred(const std::string& model) {
  if (CountsOf(model).deferred == 0) return;
  for (const auto& [ticket, job] : jobs_) {
    if (job.model == model && job.state == job_lifecycle::State::kDeferred)
      Apply(ticket, job_lifecycle::Event::kChangeEnded);
  }
}

void RequestRegistry::Close(Ticket ticket, bool succeeded) {
  auto node = jobs_.extract(ticket);
  if (!node) return;
  Job& job = node.mapped();
  // Done here so that it also covers a client that gives up before its request is failed as poison:
  // one crash while the request ran alone clears the device, which must still pass its trial.
  if (!succeeded && job.blame.crashes_alone() > 0) {
    for (const auto& [device, crash] : job.crashes)
      device->ReassignBlame(crash, "request " + job.request_id);
  }
  Leave(ticket, job);
  on_closed_(job);
  if (--counts_.at(job.model).total == 0) counts_.erase(job.model);
  const auto share = shares_.find({job.model, job.needs_slot});
  share->second.Leave(job.share);
  if (share->second.open() == 0) shares_.erase(share);
}

void RequestRegistry::Fail(Ticket ticket, const absl::Status& status) {
  const std::shared_ptr<JobCaller> caller = Get(ticket).caller;
  Close(ticket, /*succeeded=*/false);
  caller->OnFailed(status);
}

void RequestRegistry::FailAll(const std::string& model, const absl::Status& status) {
  // A caller may close other jobs, so the next job is looked up afresh.
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const Ticket ticket = next->first;
    if (next->second.model == model) Fail(ticket, status);
    next = jobs_.upper_bound(ticket);
  }
}

void RequestRegistry::ForgetDevice(const Supervisor& device) {
  for (auto& [ticket, job] : jobs_)
    std::erase_if(job.crashes, [&](const auto& crash) { return crash.first == &device; });
}

}  // namespace drover
