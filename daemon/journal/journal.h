#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "daemon/journal/database.h"
#include "drover/state/v1/journal.pb.h"
#include "drover/v1/background.pb.h"

namespace drover {

// What the journal knows of a background request, apart from the request and its reply.
struct JobRecord {
  int64_t number = 0;  // Rises with each job.
  std::string key;     // Identifies the API key.
  v1::Job job;
  uint64_t bytes = 0;  // Of its request and its reply.
  bool running = false;
  int strikes = 0;  // Counts the daemon's deaths while it ran, since it last got further.
};

// Background requests, and the daemon's events and crashes, in an SQLite database. A write that has
// returned OK survives a power cut. Every call may block. Not thread-safe, and the caller must hold
// the folder's lock.
class Journal {
 public:
  static constexpr int kSchemaVersion = 1;

  struct Update {
    const JobRecord* record;
    const state::v1::JobParts* parts;  // The last of those that `record` counts. May be empty.
  };

  // Fails with kDataLoss if the journal is corrupt.
  static absl::StatusOr<std::unique_ptr<Journal>> Open(const std::filesystem::path& folder);
  // Moves a closed journal's files into a new subfolder, which it returns. The last three are kept.
  static absl::StatusOr<std::filesystem::path> SetAside(const std::filesystem::path& folder);

  // Deletes all but the newest `kept` of those subfolders, and any from before `oldest`.
  static void DeleteSetAside(const std::filesystem::path& folder, size_t kept, absl::Time oldest);

  // Not OK once any call has found the database itself corrupt.
  const absl::Status& damage() const { return damage_; }

  // A record that is damaged has an empty `job`.
  absl::StatusOr<std::vector<JobRecord>> Jobs();
  // These two fail with kAborted if only this job's data is damaged.
  absl::StatusOr<state::v1::JobRequest> Request(int64_t job);
  // One or more parts, starting with the part `first`, which must exist.
  absl::StatusOr<state::v1::JobParts> PartsFrom(int64_t job, uint64_t first);

  // Sets the record's number. Fails if the disk has no room for the reserve, a file that is deleted
  // when the disk is full, so that the jobs that were added can still be written and deleted.
  absl::Status Add(JobRecord& record, const state::v1::JobRequest& request);
  absl::Status Write(std::span<const Update> updates);
  // Overwrites what it deletes.
  absl::Status Delete(std::span<const int64_t> jobs);

  // `value` is left empty if there is none of that name, or it is damaged.
  absl::Status ReadHistory(std::string_view name, google::protobuf::MessageLite& value);
  absl::Status WriteHistory(std::string_view name, const google::protobuf::MessageLite& value);

 private:
  Journal(std::filesystem::path folder, Database database)
      : folder_(std::move(folder)), database_(std::move(database)) {}

  absl::Status Prepare();
  absl::Status MakeReserve();
  absl::Status CommitUsingReserve(const std::function<absl::Status()>& work);
  absl::Status NoteDamage(absl::Status status);

  std::filesystem::path folder_;
  Database database_;
  absl::Status damage_;
};

}  // namespace drover
