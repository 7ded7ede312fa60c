#include "daemon/background/background.h"

#include <random>
#include <ranges>

#include "absl/strings/numbers.h"
#include "daemon/background/job_request.h"
#include "daemon/background/job_runner.h"
#include "daemon/service/capabilities.h"
#include "daemon/service/plan.h"
#include "daemon/service/resolve_model.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kMaxJobsOfAKey = 10'000;
constexpr int kMaxWaitingCalls = 1024;
constexpr uint64_t kRecordOverheadBytes = 256;
// Each commit waits for the disk, so parts are gathered: briefly, if a client is waiting for them.
constexpr std::chrono::milliseconds kWatchedCommitDelay{100};
constexpr std::chrono::milliseconds kSlowWatcherDelay{20};

}  // namespace

struct Background::Attached {
  Attached(Background& owner, Journal& journal, std::vector<JobRecord> records)
      : table(journal, std::move(records)),
        runner(owner.service_, owner.thread_, table, [this, &owner](bool urgent) {
          if (urgent || !watchers.empty())
            owner.AdvanceSoon(urgent ? std::chrono::milliseconds(0) : kWatchedCommitDelay);
        }) {}

  JobTable table;
  JobWatchers watchers{table};
  JobRunner runner;
};

std::string Background::NewId(std::string_view prefix) {
  std::random_device random;
  std::string id(prefix);
  for (int i = 0; i < 4; ++i) absl::StrAppend(&id, absl::Hex(random(), absl::kZeroPad8));
  return id;
}

Background::Background(const ServiceContext& service, TimedExecutor& thread, EventLog& events)
    : service_(service),
      thread_(thread),
      events_(events),
      unavailable_(Failure(Reason::kJournalUnavailable, "the journal is not open")) {}

Background::~Background() = default;

void Background::Run(std::function<absl::Status()> work, std::function<void(absl::Status)> fail) {
  if (++waiting_calls_ > kMaxWaitingCalls) {
    --waiting_calls_;
    return fail(
        Failure(Reason::kQueueFull, kMaxWaitingCalls, " calls already wait for the journal"));
  }
  thread_.Post([this, work = std::move(work), fail = std::move(fail)] {
    --waiting_calls_;
    if (const absl::Status status = attached_ ? work() : unavailable_; !status.ok()) fail(status);
  });
}

absl::StatusOr<const JobRecord*> Background::Find(const std::string& key,
                                                  const std::string& id) const {
  if (const JobRecord* record = attached_->table.Find(key, id)) return record;
  return Failure(Reason::kJobNotFound, "there is no background request ", Quoted(id),
                 "; one is kept only for its own API key, until it is deleted or expires");
}

v1::Job Background::Shown(const JobRecord& record) const {
  v1::Job job = record.job;
  if (HasEnded(job)) return job;
  if (const absl::Status obstacle = attached_->runner.Obstacle(record); !obstacle.ok())
    *job.mutable_error() = ToJobError(obstacle);
  return job;
}

absl::StatusOr<JobView> Background::ViewOf(const JobRecord& record) {
  JobView view{Shown(record)};
  ASSIGN_OR_RETURN(state::v1::JobRequest request, attached_->table.Request(record.number));
  view.dialect_state = std::move(*request.mutable_dialect_state());
  ASSIGN_OR_RETURN(view.parts, attached_->table.AllParts(record.number));
  return view;
}

absl::Status Background::CheckQuota(const JobRecord& added) const {
  const JobTable::Usage usage = attached_->table.UsageOf(added.key);
  if (usage.jobs >= kMaxJobsOfAKey) {
    return Failure(Reason::kQuotaExceeded, "this key already has ", kMaxJobsOfAKey,
                   " background requests; delete some");
  }
  const uint64_t quota = service_.settings.Get()->background.quota;
  if (usage.bytes + added.bytes <= quota) return absl::OkStatus();
  return Failure(Reason::kQuotaExceeded, "this key's background requests take ",
                 FormatBytes(usage.bytes), ", this one needs ", FormatBytes(added.bytes),
                 ", and the [background] quota is ", FormatBytes(quota), "; delete some");
}

void Background::Submit(GenerateRequest request, std::string dialect_state, Done<v1::Job> done) {
  const absl::StatusOr<std::string> model =
      ResolveModel(service_, request.head.model, WorkOf(request));
  if (!model.ok()) return done(model.status());
  if (const absl::Status status = CheckRequest(request); !status.ok()) return done(status);
  if (request.media) {
    return done(WithParam(Failure(Reason::kUnsupported, "model ", Quoted(*model), " cannot read ",
                                  request.media->kind),
                          request.media->param));
  }
  JobRecord record{.key = request.head.claim.key};
  record.job.set_id(request.head.id);
  record.job.set_model(*model);
  record.job.set_state(v1::JOB_STATE_QUEUED);
  record.job.set_priority(request.head.claim.priority);
  SetProtoTime(absl::Now(), *record.job.mutable_create_time());
  state::v1::JobRequest stored = ToStored(std::move(request), std::move(dialect_state));
  record.bytes = kRecordOverheadBytes + stored.ByteSizeLong();
  Run(
      [this, record, stored = std::move(stored), done] {
        RETURN_IF_ERROR(CheckQuota(record));
        RETURN_IF_ERROR(attached_->table.Add(record, stored));
        done(record.job);
        AdvanceSoon({});
        return absl::OkStatus();
      },
      done);
}

void Background::Get(std::string key, std::string id, Done<JobView> done) {
  Run(
      [this, key = std::move(key), id = std::move(id), done]() -> absl::Status {
        ASSIGN_OR_RETURN(const JobRecord* record, Find(key, id));
        done(ViewOf(*record));
        return absl::OkStatus();
      },
      done);
}

void Background::Cancel(std::string key, std::string id, Done<JobView> done) {
  Run(
      [this, key = std::move(key), id = std::move(id), done]() -> absl::Status {
        ASSIGN_OR_RETURN(const JobRecord* record, Find(key, id));
        attached_->runner.Stop(record->number);
        if (attached_->table.open().contains(record->number))
          attached_->table.End(record->number, v1::JOB_STATE_CANCELLED);
        AdvanceSoon({});
        RETURN_IF_ERROR(attached_->table.Commit());
        done(ViewOf(*record));
        return absl::OkStatus();
      },
      done);
}

void Background::Delete(std::string key, std::string id, std::function<void(absl::Status)> done) {
  Run(
      [this, key = std::move(key), id = std::move(id), done]() -> absl::Status {
        ASSIGN_OR_RETURN(const JobRecord* record, Find(key, id));
        const int64_t number = record->number;
        attached_->runner.Stop(number);
        AdvanceSoon({});
        done(attached_->table.Delete({&number, 1}));
        return absl::OkStatus();
      },
      done);
}

void Background::List(std::string key, v1::ListJobsRequest request,
                      Done<v1::ListJobsResponse> done) {
  Run(
      [this, key = std::move(key), request = std::move(request), done] {
        RETURN_IF_ERROR(InRange("page_size", request.page_size(), 0U, 1000U));
        const int size = request.page_size() == 0 ? 100 : static_cast<int>(request.page_size());
        int64_t before = INT64_MAX;
        if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &before))
          return BadParam("page_token", "is not the `next_page_token` of an earlier page");
        v1::ListJobsResponse page;
        for (const auto& [number, record] : std::views::reverse(attached_->table.all())) {
          if (number >= before || record.key != key) continue;
          if (page.jobs_size() == size) {
            page.set_next_page_token(absl::StrCat(before));
            break;
          }
          *page.add_jobs() = Shown(record);
          before = number;
        }
        done(std::move(page));
        return absl::OkStatus();
      },
      done);
}

CancelHandle Background::Watch(std::string key, std::string id, uint64_t from, JobWatcher watcher) {
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  auto fail = [on_end = watcher.on_end](const absl::Status& status) { on_end(status); };
  Run(
      [this, key = std::move(key), id = std::move(id), from, watcher = std::move(watcher),
       cancelled]() -> absl::Status {
        ASSIGN_OR_RETURN(const JobRecord* record, Find(key, id));
        attached_->watchers.Add(*record, from, watcher, cancelled);
        AdvanceSoon({});
        return absl::OkStatus();
      },
      std::move(fail));
  return [cancelled] { *cancelled = true; };
}

absl::Status Background::Attach(Journal& journal, DaemonExit::Kind last_exit) {
  ASSIGN_OR_RETURN(std::vector<JobRecord> records, journal.Jobs());
  attached_ = std::make_unique<Attached>(*this, journal, std::move(records));
  for (const int64_t job : attached_->runner.BlameDaemonExit(last_exit)) {
    events_.Add(DaemonEvent(v1::EVENT_KIND_REQUEST_POISON,
                            "failed, because the daemon kept dying while it ran this request",
                            attached_->table.all().at(job).job.id()));
  }
  return absl::OkStatus();
}

void Background::Detach(const absl::Status& why) {
  if (attached_) attached_->watchers.End(why, /*only_open_jobs=*/false);
  attached_.reset();
  unavailable_ = why;
}

void Background::Suspend() {
  suspended_ = true;
  if (attached_) attached_->runner.StopAll();
  Advance();
}

void Background::AdvanceSoon(std::chrono::milliseconds delay) {
  const auto due = std::chrono::steady_clock::now() + delay;
  if (due >= advance_at_) return;
  advance_at_ = due;
  thread_.PostAfter(delay, [this, due] {
    if (advance_at_ == due) Advance();
  });
}

void Background::Advance() {
  advance_at_ = std::chrono::steady_clock::time_point::max();
  if (!attached_) return;
  Expire();
  const absl::Status committed = attached_->table.Commit();
  if (!std::exchange(write_failed_, !committed.ok()) && !committed.ok()) {
    events_.Add(DaemonEvent(
        v1::EVENT_KIND_JOURNAL_FAILED,
        absl::StrCat(committed.message(), "; background replies are held until it can")));
  }
  if (committed.ok() && !suspended_) attached_->runner.StartMore();
  if (attached_->watchers.Pump(service_.settings.Get()->limits.stream_keepalive))
    AdvanceSoon(kSlowWatcherDelay);
  if (!suspended_) return;
  attached_->watchers.End(Failure(Reason::kShuttingDown, "the daemon is shutting down; the ",
                                  "background request goes on after its restart"),
                          /*only_open_jobs=*/true);
}

void Background::Expire() {
  const absl::Duration expiry = service_.settings.Get()->background.expiry;
  const auto now = std::chrono::steady_clock::now();
  if (now < expire_at_) return;
  expire_at_ = now + absl::ToChronoNanoseconds(std::min(expiry / 2, absl::Minutes(1)));
  const absl::Time oldest = absl::Now() - expiry;
  std::vector<int64_t> expired;
  for (const auto& [number, record] : attached_->table.all()) {
    if (HasEnded(record.job)) {
      if (TimeOf(record.job.end_time()) < oldest) expired.push_back(number);
    } else if (TimeOf(record.job.create_time()) < oldest &&
               attached_->table.open().contains(number)) {
      if (const absl::Status obstacle = attached_->runner.Obstacle(record); !obstacle.ok()) {
        attached_->table.End(number, v1::JOB_STATE_FAILED,
                             WithContext(obstacle, "it could not run before its expiry"));
      }
    }
  }
  // After a failure, the next pass tries again.
  if (!expired.empty()) attached_->table.Delete(expired).IgnoreError();
}

}  // namespace drover
