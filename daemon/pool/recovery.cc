#include "daemon/pool/recovery.h"

#include <algorithm>

#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kCrashesRemembered = 64;

// Only the worker knows whether an error is the request's fault.
absl::Status FailureOf(const wire::Report& report) {
  const std::string why = Printable(report.error());
  switch (report.fault()) {
    case wire::FAULT_REQUEST:
      return Failure(Reason::kInvalidArgument, why);
    case wire::FAULT_TOO_LONG:
      return Failure(Reason::kPromptTooLong, why);
    case wire::FAULT_GRAMMAR:
      return WithParam(Failure(Reason::kInvalidArgument, why), "grammar");
    default:
      return Failure(Reason::kInternal, why);
  }
}

// The job's progress, for Blame: the work that survives a worker crash, or that has already run
// without causing one.
int64_t PositionOf(const Job& job, const wire::Progress& progress) {
  if (job.command.has_encode()) return job.command.encode().done();
  // An unresumable reply starts over after a crash, so its progress must not reset its blame.
  if (!job.description->can_resume()) return 0;
  const wire::Generate& call = job.command.generate();
  return progress.tokens().empty() ? progress.read() : call.prompt_size() + call.reply_size();
}

}  // namespace

void Recovery::OnCallReport(Ticket ticket, const wire::Report& report) {
  if (report.has_error()) return requests_.Fail(ticket, FailureOf(report));
  Job& job = requests_.Get(ticket);
  if (report.has_progress()) RecordProgress(job, report.progress());
  if (report.last()) {
    job.blame = Blame();
    requests_.Apply(ticket, job_lifecycle::Event::kCompleted);
  }
  std::shared_ptr(job.caller)->OnReport(report);
}

void Recovery::RecordProgress(Job& job, const wire::Progress& progress) {
  for (const wire::Token& token : progress.tokens())
    job.command.mutable_generate()->add_reply(token.id());
  if (const int scored = progress.scored_size(); scored > 0)
    job.command.mutable_generate()->set_scored(job.command.generate().scored() + scored);
  if (job.command.has_encode())
    job.command.mutable_encode()->set_done(job.command.encode().done() + progress.vectors_size());
  if (!progress.tokens().empty()) MeasureSpeed(job, progress.tokens_size());
  if (progress.damaged_checkpoint()) checkpoints_.OnDamaged(job);
  if (!job.blame.OnProgress(PositionOf(job, progress))) return;
  job.restore = Job::Restore::kAllowed;
  requests_.EndIsolation(job);
}

void Recovery::MeasureSpeed(Job& job, int tokens) {
  const std::optional<absl::Time> last = std::exchange(job.last_token, host_.Now());
  for (Replica& replica : devices_.ReplicasOf(job.model)) {
    if (last && replica.device == job.device)
      replica.time_per_token.Add(host_.Now() - *last, tokens, job.device->calls().Running());
  }
}

void Recovery::OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                           bool only_calls) {
  devices_.ForgetPrompts(from);
  for (const Ticket ticket : tickets) {
    // The failure of one job may have made its caller close others.
    Job* job = requests_.Find(ticket);
    if (job == nullptr) continue;
    job->lost_worker = true;
    if (crash != nullptr) {
      const bool alone = job->isolated && only_calls;
      crash->add_request_ids(job->request_id);
      checkpoints_.OnCrash(*job, /*alone=*/tickets.size() == 1);
      if (alone) crash->set_pinned_on("request " + job->request_id);
      job->blame.OnCrash(from.name(), from.history().last_id(), alone);
      if (alone && job->blame.crashes_alone() >= rules_.poison_crashes) {
        job->accuser = from.name();
        accused_.insert(ticket);
      }
      job->crashes.emplace_back(&from, from.history().last_id());
      if (job->crashes.size() > kCrashesRemembered) job->crashes.pop_front();
    }
    if (!job->HasUnresumableOutput() || job->TryStartOver(/*after_crash=*/crash != nullptr)) {
      requests_.Apply(ticket, job_lifecycle::Event::kInterrupted);
    } else {
      requests_.Fail(
          ticket,
          Failure(Reason::kResumeImpossible,
                  "the request lost its worker, and this engine cannot resume a partial reply"));
    }
  }
}

void Recovery::OnCrashExcused(const Supervisor& from, uint64_t crash) {
  for (const auto& entry : requests_.all()) {
    Job& job = requests_.Get(entry.first);
    std::erase(job.crashes, std::pair(&from, crash));
    if (!job.blame.Excuse(from.name(), crash)) continue;
    if (job.blame.crashes_alone() < rules_.poison_crashes) job.accuser.clear();
    requests_.Refile(entry.first);
  }
}

void Recovery::JudgeAccused() {
  for (const Ticket ticket : std::exchange(accused_, {})) {
    Job* job = requests_.Find(ticket);
    if (job == nullptr || job->accuser.empty()) continue;
    const std::span<Replica> replicas = devices_.ReplicasOf(job->model);
    const auto accuser = std::ranges::find(
        replicas, job->accuser, [](const Replica& replica) { return replica.device->name(); });
    if (accuser == replicas.end() || !accuser->device->Availability(job->model).ok()) {
      job->accuser.clear();
      requests_.Refile(ticket);
    } else if (accuser->device->Serves(job->model)) {
      FailAsPoison(ticket, *accuser->device);
    } else {
      accused_.insert(ticket);
    }
  }
}

void Recovery::FailAsPoison(Ticket ticket, Supervisor& last) {
  const Job& job = requests_.Get(ticket);
  const std::string message = absl::StrCat(
      "this request crashed or hung ", job.blame.crashes(), " workers in a row, ",
      job.blame.crashes_alone(),
      " of them while it ran alone, and the device works without it; do not retry it unchanged");
  events_.OnEvent(last, job.MakeEvent(v1::EVENT_KIND_REQUEST_POISON, message));
  requests_.Fail(ticket, Failure(Reason::kPoisonRequest, message));
}

}  // namespace drover
