#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/background/job_request.h"
#include "daemon/background/job_watchers.h"
#include "daemon/journal/exit_record.h"
#include "daemon/service/context.h"
#include "daemon/service/request.h"

namespace drover {

// The priority of a background request that names none. Ordinary requests have 0, and go first.
inline constexpr int32_t kBackgroundPriority = 100;

// A job with its reply so far.
struct JobView {
  v1::Job job;
  std::string dialect_state;  // Empty if the stored request is damaged.
  std::vector<v1::StreamChatResponse> parts;
  std::shared_ptr<void> charge;  // Counts it against a limit on memory while it exists.
};

// Background requests, called jobs, for all APIs. `key` identifies the caller's API key, and each
// key sees only its own jobs. The work is done on the journal's thread, which also delivers
// results.
class Background {
 public:
  // An id that cannot be guessed.
  static std::string NewId(std::string_view prefix);

  // `thread` must be stopped before this object is destroyed. Events are added to `events`.
  Background(const ServiceContext& service, TimedExecutor& thread, EventLog& events,
             KeyCheck is_key);
  ~Background();

  // These are safe on any thread.
  //
  // The job's id is the request's. `dialect_state` is stored with it.
  void Submit(GenerateRequest request, std::string dialect_state, const Done<v1::Job>& done);
  void Get(std::string key, std::string id, const Done<JobView>& done);
  void Cancel(std::string key, std::string id, const Done<JobView>& done);
  void Delete(std::string key, std::string id, const std::function<void(absl::Status)>& done);
  void List(std::string key, v1::ListJobsRequest request, const Done<v1::ListJobsResponse>& done);
  CancelHandle Watch(std::string key, std::string id, uint64_t from, JobWatcher watcher);

  // These are for the journal's thread.
  //
  // Takes up the jobs in `journal`, which must live until Detach().
  absl::Status Attach(Journal& journal, DaemonExit::Kind last_exit);
  // Until the next Attach(), every call fails with `why`.
  void Detach(const absl::Status& why);
  // Commits, starts and expires jobs, and serves their watchers. Call it at least every second.
  void Advance();
  // For a shutdown: leaves the open jobs to the next daemon. New ones are still accepted.
  void StopJobs();
  // As StopJobs(), and from now on the watchers of open jobs get SHUTTING_DOWN.
  void Suspend();

 private:
  struct Attached;

  // Runs `work` on the journal's thread, and `fail` instead if it cannot be run or returns an
  // error.
  void Run(std::function<absl::Status()> work, std::function<void(absl::Status)> fail);
  absl::StatusOr<const JobRecord*> Find(const std::string& key, const std::string& id) const;
  v1::Job Shown(const JobRecord& record) const;
  absl::StatusOr<JobView> ViewOf(const JobRecord& record);
  absl::StatusOr<std::shared_ptr<void>> Charge(uint64_t bytes) const;
  absl::Status CheckQuota(const JobRecord& added) const;
  void AdvanceSoon(std::chrono::milliseconds delay);
  void Pump();
  void Expire();

  ServiceContext service_;
  TimedExecutor& thread_;
  EventLog& events_;
  KeyCheck is_key_;
  // Of the requests that wait for the journal, and the views that wait to be formatted.
  const std::shared_ptr<std::atomic<uint64_t>> bytes_in_flight_ =
      std::make_shared<std::atomic<uint64_t>>();
  std::atomic<int> waiting_calls_ = 0;
  std::unique_ptr<Attached> attached_;
  absl::Status unavailable_;
  bool pump_due_ = false;
  bool may_start_jobs_ = true;
  bool suspended_ = false;
  bool write_failed_ = false;
  std::chrono::steady_clock::time_point advance_at_ = std::chrono::steady_clock::time_point::max();
  std::chrono::steady_clock::time_point expire_at_;
};

}  // namespace drover
