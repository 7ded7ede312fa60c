#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/background/job_request.h"
#include "daemon/background/job_table.h"
#include "daemon/journal/exit_record.h"
#include "daemon/service/context.h"
#include "daemon/service/request.h"

namespace drover {

// Runs the open jobs of a table as ordinary requests, and records their replies in it. A job that
// was interrupted is continued like a client's stream. Used on the journal's thread only.
class JobRunner {
 public:
  // All references must outlive this object. `on_change` is called after the table has changed, and
  // is told whether the change should be committed at once.
  JobRunner(const ServiceContext& service, Executor& thread, JobTable& table, KeyCheck is_key,
            std::function<void(bool urgent)> on_change)
      : service_(service),
        thread_(thread),
        table_(table),
        is_key_(std::move(is_key)),
        on_change_(std::move(on_change)) {}
  JobRunner(const JobRunner&) = delete;
  JobRunner& operator=(const JobRunner&) = delete;
  ~JobRunner();

  // Counts the last run's death against the jobs that it was running. Returns those that have
  // failed for it.
  std::vector<int64_t> BlameDaemonExit(DaemonExit::Kind exit);

  // Starts jobs while there is room, after committing the table. Stops those whose key is gone.
  void StartMore();
  // The job stays open.
  void Stop(int64_t job);
  void StopAll();

  // Why an open job is not being tried now, apart from waiting for its turn.
  absl::Status Obstacle(const JobRecord& record) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Attempt {
    int64_t job;
    CancelHandle cancel;
    bool accepted = false;  // The model has taken its prompt, though it may still wait for a slot.
  };
  // A model whose last job ended with a retryable error. Its waiting jobs start one at a time,
  // until one is accepted.
  struct Backoff {
    absl::Status error;
    Clock::duration delay{};
    Clock::time_point until;
  };

  // What keeps all of a key's jobs that have no output from starting, or all its jobs.
  absl::Status KeyObstacle(const std::string& key, bool has_output) const;
  std::optional<int64_t> Next() const;
  absl::Status Launch(const std::shared_ptr<Attempt>& attempt);
  void OnEnd(int64_t job, Delta rest, const absl::StatusOr<v1::Finish>& finish);
  void BackOff(const JobRecord& record, const absl::Status& error);

  ServiceContext service_;
  Executor& thread_;
  JobTable& table_;
  KeyCheck is_key_;
  Clock::time_point started_ = Clock::now();
  std::function<void(bool)> on_change_;
  // A reply's callbacks hold only a weak pointer, so they do nothing once the attempt is dropped.
  std::map<int64_t, std::shared_ptr<Attempt>> attempts_;
  std::map<std::string, Backoff> backoffs_;  // By model.
};

}  // namespace drover
