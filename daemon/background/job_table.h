#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/journal/journal.h"

namespace drover {

// The jobs of a journal. Changes are gathered, and nobody is shown them until Commit() has put them
// on disk, so nothing that a client has seen can be lost. Used on the journal's thread only. Errors
// are JOURNAL_UNAVAILABLE, or INTERNAL for a job whose data is damaged.
class JobTable {
 public:
  struct Usage {
    size_t jobs = 0;
    uint64_t bytes = 0;
  };

  // `journal` must outlive this object, and `records` are its jobs. `on_damage` is called once for
  // each job whose request or reply turns out to be damaged.
  JobTable(Journal& journal, std::vector<JobRecord> records,
           std::function<void(const v1::Job&)> on_damage);

  // As they are on disk, by number.
  const std::map<int64_t, JobRecord>& all() const { return records_; }
  // Null if that key has no such job.
  const JobRecord* Find(const std::string& key, const std::string& id) const;
  // The jobs that have not ended, not even in a change that is still to be committed.
  const std::set<int64_t>& open() const { return open_; }
  Usage UsageOf(const std::string& key) const;

  absl::StatusOr<state::v1::JobRequest> Request(int64_t job);
  absl::StatusOr<state::v1::JobParts> PartsFrom(int64_t job, uint64_t first);
  absl::StatusOr<std::vector<v1::StreamChatResponse>> AllParts(int64_t job);

  // These two are on disk when they return.
  absl::Status Add(JobRecord record, const state::v1::JobRequest& request);
  absl::Status Delete(std::span<const int64_t> jobs);

  // The job as it will be after the next commit.
  JobRecord& Edit(int64_t job);
  void AddPart(int64_t job, v1::StreamChatResponse part);
  // `error` is for JOB_STATE_FAILED.
  void End(int64_t job, v1::JobState state, const absl::Status& error = absl::OkStatus());

  bool has_changes() const { return !changes_.empty(); }
  // If it fails, the changes stay for the next one.
  absl::Status Commit();

 private:
  struct Change {
    JobRecord record;
    state::v1::JobParts parts;
  };

  void Insert(JobRecord record);
  absl::Status ReadFailure(int64_t job, const absl::Status& status);

  Journal& journal_;
  std::function<void(const v1::Job&)> on_damage_;
  std::set<int64_t> damaged_;
  std::map<int64_t, JobRecord> records_;
  std::map<std::string, int64_t> numbers_;  // By id.
  std::set<int64_t> open_;
  std::map<std::string, Usage> usage_;  // By key.
  std::map<int64_t, Change> changes_;
};

}  // namespace drover
