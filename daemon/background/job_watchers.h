#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "daemon/background/job_table.h"

namespace drover {

// Receives a job's reply. All callbacks run on the journal's thread, and must not block.
struct JobWatcher {
  // Optional, and called first. An error ends the watch.
  std::function<absl::Status(const v1::Job&, const std::string& dialect_state)> on_begin;
  // Parts wait in the journal while this is false. After five minutes of that, the watch ends.
  std::function<bool()> keeps_up;
  std::function<void(const v1::Job&, uint64_t sequence, v1::StreamChatResponse)> on_part;
  // Optional. Called whenever nothing has been sent for `stream_keepalive`.
  std::function<void()> on_silence;
  // Called once, with the job as it ended, or with the reason why the watch did.
  std::function<void(const absl::StatusOr<v1::Job>&)> on_end;
};

// Sends the committed parts of jobs to their watchers. Used on the journal's thread only.
class JobWatchers {
 public:
  // `table` must outlive this object.
  explicit JobWatchers(JobTable& table) : table_(table) {}

  // The watch ends without a call once `cancelled` is set.
  void Add(const JobRecord& record, uint64_t from, JobWatcher watcher,
           std::shared_ptr<const std::atomic<bool>> cancelled);
  // Sends a bounded amount to each. Returns true if any has more to get.
  bool Pump(absl::Duration keepalive);
  // Ends the watches of the jobs that have not ended, or else all.
  void End(const absl::Status& why, bool only_open_jobs);

  bool empty() const { return watches_.empty(); }

 private:
  struct Watch {
    int64_t job;
    std::string key;
    size_t bytes;  // Of the dialect's state.
    uint64_t next;
    JobWatcher watcher;
    std::shared_ptr<const std::atomic<bool>> cancelled;
    std::chrono::steady_clock::time_point last_sent = std::chrono::steady_clock::now();
  };
  enum class Progress { kCaughtUp, kBehind, kEnded };

  Progress Advance(Watch& watch, absl::Duration keepalive);

  JobTable& table_;
  std::list<Watch> watches_;
};

}  // namespace drover
