#include "daemon/background/background.h"

#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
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
constexpr uint64_t kMaxBytesInFlight = 256 << 20;
// Deleting writes as much to the log as it erases, and must fit in the journal's reserve.
constexpr uint64_t kMostDeletedAtOnce = 4 << 20;
constexpr uint64_t kRecordOverheadBytes = 256;
// Each commit waits for the disk, so parts are gathered: briefly, if a client is waiting for them.
constexpr std::chrono::milliseconds kWatchedCommitDelay{100};
constexpr std::chrono::milliseconds kSlowWatcherDelay{20};
constexpr int kTimeDigits = 20;

std::string PositionOf(const v1::Job& job) {
  return absl::StrFormat("%0*d%s", kTimeDigits, absl::ToUnixNanos(TimeOf(job.create_time())),
                         job.id());
}

bool IsPosition(std::string_view text) {
  return text.size() > kTimeDigits &&
         std::ranges::all_of(text.substr(0, kTimeDigits), absl::ascii_isdigit);
}

}  // namespace

struct Background::Attached {
  Attached(Background& owner, Journal& journal, std::vector<JobRecord> records)
      : table(journal, std::move(records),
              [&owner](const v1::Job& job) {
                owner.events_.Add(DaemonEvent(v1::EVENT_KIND_JOURNAL_FAILED,
                                              "its request or reply in the journal is damaged",
                                              job.id()));
              }),
        runner(owner.service_, owner.thread_, table, owner.is_key_, [this, &owner](bool urgent) {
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

Background::Background(const ServiceContext& service, TimedExecutor& thread, EventLog& events,
                       KeyCheck is_key)
    : service_(service),
      thread_(thread),
      events_(events),
      is_key_(std::move(is_key)),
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

absl::StatusOr<std::shared_ptr<void>> Background::Charge(uint64_t bytes) const {
  const uint64_t before = bytes_in_flight_->fetch_add(bytes);
  std::shared_ptr<void> charge(nullptr,
                               [total = bytes_in_flight_, bytes](void*) { *total -= bytes; });
  if (before < kMaxBytesInFlight) return charge;
  return Failure(Reason::kQueueFull,
                 "too many large background requests are being read or written");
}

absl::StatusOr<JobView> Background::ViewOf(const JobRecord& record) {
  JobView view{Shown(record)};
  ASSIGN_OR_RETURN(view.charge, Charge(record.bytes));
  // A damaged request does not hide the job's state and reply.
  if (absl::StatusOr<state::v1::JobRequest> request = attached_->table.Request(record.number);
      request.ok()) {
    view.dialect_state = std::move(*request->mutable_dialect_state());
  } else if (!Is(request.status(), Reason::kInternal)) {
    return request.status();
  }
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

void Background::Submit(GenerateRequest request, std::string dialect_state,
                        const Done<v1::Job>& done) {
  const absl::StatusOr<std::string> model =
      ResolveModel(service_, request.head.model, WorkOf(request));
  if (!model.ok()) return done(model.status());
  if (const absl::Status status = CheckRequest(request); !status.ok()) return done(status);
  if (request.media) {
    return done(WithParam(Failure(Reason::kUnsupported, "model ", Quoted(*model), " cannot read ",
                                  request.media->kind),
                          request.media->param));
  }
  if (const std::optional<std::string> image = FirstImageName(request.chat, request.image_names)) {
    const std::shared_ptr<const ModelDirectory> directory = service_.pool.models().Directory();
    const ModelDirectory::Entry* entry = directory->Find(*model);
    if (entry != nullptr && entry->description && !entry->description->vision()) {
      return done(Capabilities(*entry->settings, *entry->description, nullptr)
                      .CheckSees(WorkOf(request), *image, request.head));
    }
  }
  JobRecord record{.key = request.head.claim.key};
  record.job.set_id(request.head.id);
  record.job.set_model(*model);
  record.job.set_state(v1::JOB_STATE_QUEUED);
  record.job.set_priority(request.head.claim.priority);
  SetProtoTime(absl::Now(), *record.job.mutable_create_time());
  state::v1::JobRequest stored = ToStored(std::move(request), std::move(dialect_state));
  record.bytes = kRecordOverheadBytes + stored.ByteSizeLong();
  const absl::StatusOr<std::shared_ptr<void>> charge = Charge(record.bytes);
  if (!charge.ok()) return done(charge.status());
  Run(
      [this, record, stored = std::move(stored), charge, done] {
        RETURN_IF_ERROR(CheckQuota(record));
        RETURN_IF_ERROR(attached_->table.Add(record, stored));
        done(record.job);
        AdvanceSoon({});
        return absl::OkStatus();
      },
      done);
}

void Background::Get(std::string key, std::string id, const Done<JobView>& done) {
  Run(
      [this, key = std::move(key), id = std::move(id), done]() -> absl::Status {
        ASSIGN_OR_RETURN(const JobRecord* record, Find(key, id));
        done(ViewOf(*record));
        return absl::OkStatus();
      },
      done);
}

void Background::Cancel(std::string key, std::string id, const Done<JobView>& done) {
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

void Background::Delete(std::string key, std::string id,
                        const std::function<void(absl::Status)>& done) {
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
                      const Done<v1::ListJobsResponse>& done) {
  Run(
      [this, key = std::move(key), request = std::move(request), done]() -> absl::Status {
        RETURN_IF_ERROR(InRange("page_size", request.page_size(), 0U, 1000U));
        const int size = request.page_size() == 0 ? 100 : static_cast<int>(request.page_size());
        // A token is the position of its page's last job, so that job may have been deleted.
        std::map<std::string, const JobRecord*, std::greater<>> by_position;
        for (const auto& [number, record] : attached_->table.all()) {
          if (record.key == key) by_position[PositionOf(record.job)] = &record;
        }
        const std::string& token = request.page_token();
        if (!token.empty() && !IsPosition(token))
          return BadParam("page_token", "must be the `next_page_token` of an earlier page, not ",
                          Quoted(token));
        auto next = token.empty() ? by_position.begin() : by_position.upper_bound(token);
        v1::ListJobsResponse page;
        for (; next != by_position.end() && page.jobs_size() < size; ++next)
          *page.add_jobs() = Shown(*next->second);
        if (next != by_position.end()) page.set_next_page_token(std::prev(next)->first);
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
  const auto damaged = std::ranges::stable_partition(
      records, [](const JobRecord& record) { return !record.job.id().empty(); });
  for (const JobRecord& record : damaged) {
    events_.Add(DaemonEvent(
        v1::EVENT_KIND_JOURNAL_FAILED,
        "the journal's record of a background request is damaged, and that request is lost"));
    journal.Delete({&record.number, 1}).IgnoreError();
  }
  records.erase(damaged.begin(), damaged.end());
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

void Background::StopJobs() {
  may_start_jobs_ = false;
  if (attached_) attached_->runner.StopAll();
  Advance();
}

void Background::Suspend() {
  suspended_ = true;
  StopJobs();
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
  if (committed.ok() && may_start_jobs_) attached_->runner.StartMore();
  Pump();
  if (!suspended_) return;
  attached_->watchers.End(Failure(Reason::kShuttingDown, "the daemon is shutting down; the ",
                                  "background request goes on after its restart"),
                          /*only_open_jobs=*/true);
}

void Background::Pump() {
  const absl::Duration keepalive = service_.settings.Get()->limits.stream_keepalive;
  if (!attached_ || !attached_->watchers.Pump(keepalive) || std::exchange(pump_due_, true)) return;
  thread_.PostAfter(kSlowWatcherDelay, [this] {
    pump_due_ = false;
    Pump();
  });
}

void Background::Expire() {
  const absl::Duration expiry = service_.settings.Get()->background.expiry;
  const auto now = std::chrono::steady_clock::now();
  if (now < expire_at_) return;
  expire_at_ = now + absl::ToChronoNanoseconds(std::min(expiry / 2, absl::Minutes(1)));
  const absl::Time oldest = absl::Now() - expiry;
  std::vector<int64_t> expired;
  uint64_t bytes = 0;
  for (const auto& [number, record] : attached_->table.all()) {
    if (HasEnded(record.job)) {
      if (TimeOf(record.job.end_time()) >= oldest || bytes > kMostDeletedAtOnce) continue;
      expired.push_back(number);
      bytes += record.bytes;
    } else if (TimeOf(record.job.create_time()) < oldest &&
               attached_->table.open().contains(number)) {
      if (const absl::Status obstacle = attached_->runner.Obstacle(record); !obstacle.ok()) {
        attached_->table.End(number, v1::JOB_STATE_FAILED,
                             WithContext(obstacle, "it could not run before its expiry"));
      }
    }
  }
  // After a failure, the next pass tries again.
  if (!expired.empty() && attached_->table.Delete(expired).ok() && bytes > kMostDeletedAtOnce)
    expire_at_ = now;
}

}  // namespace drover
