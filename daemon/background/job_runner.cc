#include "daemon/background/job_runner.h"

#include <algorithm>
#include <tuple>

#include "daemon/background/job_request.h"
#include "daemon/service/continuation.h"
#include "daemon/service/inference.h"
#include "daemon/service/reply_parts.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// A kill or a power cut is seldom a request's fault, though running out of memory may be. So it
// takes 5 crashes or 20 kills to fail a job. It runs alone after 2 or 8, to spare the other jobs.
constexpr int kStrikesForCrash = 4;
constexpr int kStrikesForKill = 1;
constexpr int kStrikesToRunAlone = 8;
constexpr int kStrikesToFail = 20;

constexpr std::chrono::milliseconds kFirstRetry{500};
constexpr std::chrono::seconds kLongestRetry{30};

bool RunsAlone(const JobRecord& record) { return record.strikes >= kStrikesToRunAlone; }

}  // namespace

JobRunner::~JobRunner() {
  for (const auto& [job, attempt] : attempts_) attempt->cancel();
}

std::vector<int64_t> JobRunner::BlameDaemonExit(DaemonExit::Kind exit) {
  std::vector<int64_t> failed;
  for (const auto& [job, stored] : table_.all()) {
    if (!stored.running) continue;
    JobRecord& record = table_.Edit(job);
    record.running = false;
    record.strikes += exit == DaemonExit::kCrashed  ? kStrikesForCrash
                      : exit == DaemonExit::kKilled ? kStrikesForKill
                                                    : 0;
    if (record.strikes < kStrikesToFail) continue;
    table_.End(job, v1::JOB_STATE_FAILED,
               Failure(Reason::kPoisonRequest,
                       "the daemon died again and again while it ran this request, and the reply "
                       "got no further; do not retry it unchanged"));
    failed.push_back(job);
  }
  return failed;
}

absl::Status JobRunner::KeyObstacle(const std::string& key, bool has_output) const {
  if (!is_key_(key)) return Failure(Reason::kUnauthenticated, "its API key is no longer valid");
  // Replies may take a key over its quota, but not without limit.
  const uint64_t quota = service_.settings.Get()->background.quota;
  if (quota == 0 || has_output || table_.UsageOf(key).bytes <= 2 * quota) return absl::OkStatus();
  return Failure(Reason::kQuotaExceeded, "this key's background requests and their replies take ",
                 "more than twice its quota of ", FormatBytes(quota), "; delete some");
}

absl::Status JobRunner::Obstacle(const JobRecord& record) const {
  if (attempts_.contains(record.number)) return absl::OkStatus();
  RETURN_IF_ERROR(KeyObstacle(record.key, record.job.parts() > 0));
  const auto backoff = backoffs_.find(record.job.model());
  return backoff == backoffs_.end() ? absl::OkStatus() : backoff->second.error;
}

std::optional<int64_t> JobRunner::Next() const {
  struct Load {
    int attempts = 0;
    bool all_accepted = true;
    int32_t least_urgent = INT32_MIN;
    std::map<std::string, int> by_key;
  };
  std::map<std::string, Load> loads;  // By model.
  for (const auto& [job, attempt] : attempts_) {
    const JobRecord& record = table_.all().at(job);
    if (RunsAlone(record)) return std::nullopt;
    Load& load = loads[record.job.model()];
    ++load.attempts;
    load.all_accepted = load.all_accepted && attempt->accepted;
    ++load.by_key[record.key];
    load.least_urgent = std::max(load.least_urgent, record.job.priority());
  }
  const std::shared_ptr<const Settings> settings = service_.settings.Get();
  // At least half of a model's queue is left to clients that wait for their replies.
  const int most = std::clamp(settings->limits.queue_size / 4, 1, settings->background.concurrency);
  const auto now = Clock::now();
  const auto may_start = [&](const JobRecord& record) {
    Load& load = loads[record.job.model()];
    // The pool can put such a job first only if it has it.
    const bool jumps = record.job.priority() < load.least_urgent || load.by_key[record.key] == 0;
    if (load.attempts >= (jumps ? 2 * most : most)) return false;
    if (const auto backoff = backoffs_.find(record.job.model());
        backoff != backoffs_.end() && (now < backoff->second.until || !load.all_accepted))
      return false;
    // The daemon must first show that it stays up without a suspect, or a crash loop with another
    // cause would fail one job after another.
    if (RunsAlone(record) && absl::FromChrono(now - started_) < settings->supervision.healthy_after)
      return false;
    return KeyObstacle(record.key, record.job.parts() > 0).ok();
  };
  const auto rank = [&](const JobRecord& record) {
    return std::tuple(!RunsAlone(record), record.job.priority(),
                      loads[record.job.model()].by_key[record.key], record.number);
  };
  const JobRecord* best = nullptr;
  for (const int64_t job : table_.open()) {
    const JobRecord& record = table_.all().at(job);
    if (!attempts_.contains(job) && (best == nullptr || rank(record) < rank(*best)) &&
        may_start(record))
      best = &record;
  }
  if (best == nullptr || (RunsAlone(*best) && !attempts_.empty())) return std::nullopt;
  return best->number;
}

void JobRunner::StartMore() {
  for (auto attempt = attempts_.begin(); attempt != attempts_.end();) {
    const int64_t job = (attempt++)->first;
    if (!is_key_(table_.all().at(job).key)) Stop(job);
  }
  std::vector<std::shared_ptr<Attempt>> added;
  while (const std::optional<int64_t> job = Next()) {
    added.push_back(attempts_[*job] = std::make_shared<Attempt>(*job, [] {}));
    table_.Edit(*job).running = true;
  }
  if (added.empty()) return;
  // A job that kills the daemon must be known to have run, and must go on from its last part.
  const absl::Status committed = table_.Commit();
  for (const std::shared_ptr<Attempt>& attempt : added) {
    const absl::Status status = committed.ok() ? Launch(attempt) : committed;
    if (!status.ok()) OnEnd(attempt->job, {}, status);
  }
}

absl::Status JobRunner::Launch(const std::shared_ptr<Attempt>& attempt) {
  const int64_t job = attempt->job;
  const JobRecord& record = table_.all().at(job);
  ASSIGN_OR_RETURN(state::v1::JobRequest stored, table_.Request(job));
  ASSIGN_OR_RETURN(const std::vector<v1::StreamChatResponse> parts, table_.AllParts(job));
  GenerateRequest request = FromStored(record, std::move(stored));
  std::string continuation;
  for (const v1::StreamChatResponse& part : parts) continuation += part.continuation();
  RETURN_IF_ERROR(ParseContinuation(continuation, request));

  const auto post = [&thread = thread_, alive = std::weak_ptr(attempt)](auto task) {
    thread.Post([alive, task = std::move(task)]() mutable {
      if (!alive.expired()) task();
    });
  };
  ReplySink sink;
  sink.on_accepted = [this, post, job, model = record.job.model()] {
    post([this, job, model] {
      attempts_.at(job)->accepted = true;
      if (backoffs_.erase(model) > 0) on_change_(/*urgent=*/true);
    });
  };
  sink.on_delta = [this, post, job](Delta delta) {
    post([this, job, delta = std::move(delta)]() mutable {
      table_.AddPart(job, ToResponse<v1::StreamChatResponse>("", std::move(delta), nullptr));
      on_change_(/*urgent=*/false);
    });
    return true;
  };
  sink.on_end = [this, post, job](Delta rest, absl::StatusOr<v1::Finish> finish) {
    post([this, job, rest = std::move(rest), finish = std::move(finish)]() mutable {
      OnEnd(job, std::move(rest), finish);
    });
  };
  attempt->cancel = Generate(service_, std::move(request), std::move(sink));
  return absl::OkStatus();
}

void JobRunner::OnEnd(int64_t job, Delta rest, const absl::StatusOr<v1::Finish>& finish) {
  Stop(job);
  if (finish.ok()) {
    table_.AddPart(job, ToResponse<v1::StreamChatResponse>("", std::move(rest), &*finish));
    table_.End(job, v1::JOB_STATE_COMPLETED);
  } else if (ReasonOf(finish.status()).retryable || Is(finish.status(), Reason::kModelNotFound)) {
    // The model was there when the job was acknowledged, so it may well come back.
    BackOff(table_.all().at(job), finish.status());
  } else {
    table_.End(job, v1::JOB_STATE_FAILED, finish.status());
  }
  on_change_(/*urgent=*/true);
}

void JobRunner::BackOff(const JobRecord& record, const absl::Status& error) {
  Backoff& backoff = backoffs_[record.job.model()];
  backoff.error = error;
  if (Clock::now() < backoff.until) return;
  backoff.delay = std::clamp<Clock::duration>(2 * backoff.delay, kFirstRetry, kLongestRetry);
  backoff.until = Clock::now() + backoff.delay;
}

void JobRunner::Stop(int64_t job) {
  const auto attempt = attempts_.extract(job);
  if (!attempt) return;
  attempt.mapped()->cancel();
  table_.Edit(job).running = false;
}

void JobRunner::StopAll() {
  while (!attempts_.empty()) Stop(attempts_.begin()->first);
}

}  // namespace drover
