#include "daemon/background/job_table.h"

#include "daemon/background/job_request.h"
#include "daemon/supervisor/history.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

absl::Status JournalFailure(std::string_view what, const absl::Status& status) {
  if (status.ok()) return status;
  return WithRetryAfter(
      Failure(Reason::kJournalUnavailable, "the journal cannot be ", what, ": ", status.message()),
      absl::Seconds(5));
}

}  // namespace

JobTable::JobTable(Journal& journal, std::vector<JobRecord> records,
                   std::function<void(const v1::Job&)> on_damage)
    : journal_(journal), on_damage_(std::move(on_damage)) {
  for (JobRecord& record : records) Insert(std::move(record));
}

void JobTable::Insert(JobRecord record) {
  const int64_t number = record.number;
  numbers_[record.job.id()] = number;
  if (!HasEnded(record.job)) open_.insert(number);
  Usage& usage = usage_[record.key];
  ++usage.jobs;
  usage.bytes += record.bytes;
  records_[number] = std::move(record);
}

const JobRecord* JobTable::Find(const std::string& key, const std::string& id) const {
  const auto number = numbers_.find(id);
  if (number == numbers_.end()) return nullptr;
  const JobRecord& record = records_.at(number->second);
  return record.key == key ? &record : nullptr;
}

JobTable::Usage JobTable::UsageOf(const std::string& key) const {
  const auto usage = usage_.find(key);
  return usage == usage_.end() ? Usage() : usage->second;
}

absl::Status JobTable::ReadFailure(int64_t job, const absl::Status& status) {
  if (!absl::IsAborted(status)) return JournalFailure("read", status);
  if (damaged_.insert(job).second) on_damage_(records_.at(job).job);
  return Failure(Reason::kInternal, "the journal's record of this background request is damaged");
}

absl::StatusOr<state::v1::JobRequest> JobTable::Request(int64_t job) {
  absl::StatusOr<state::v1::JobRequest> request = journal_.Request(job);
  RETURN_IF_ERROR(ReadFailure(job, request.status()));
  return request;
}

absl::StatusOr<state::v1::JobParts> JobTable::PartsFrom(int64_t job, uint64_t first) {
  absl::StatusOr<state::v1::JobParts> parts = journal_.PartsFrom(job, first);
  RETURN_IF_ERROR(ReadFailure(job, parts.status()));
  return parts;
}

absl::StatusOr<std::vector<v1::StreamChatResponse>> JobTable::AllParts(int64_t job) {
  std::vector<v1::StreamChatResponse> all;
  while (all.size() < records_.at(job).job.parts()) {
    ASSIGN_OR_RETURN(state::v1::JobParts more, PartsFrom(job, all.size()));
    std::ranges::move(*more.mutable_parts(), std::back_inserter(all));
  }
  return all;
}

absl::Status JobTable::Add(JobRecord record, const state::v1::JobRequest& request) {
  RETURN_IF_ERROR(JournalFailure("written", journal_.Add(record, request)));
  Insert(std::move(record));
  return absl::OkStatus();
}

absl::Status JobTable::Delete(std::span<const int64_t> jobs) {
  RETURN_IF_ERROR(JournalFailure("written", journal_.Delete(jobs)));
  for (const int64_t job : jobs) {
    const JobRecord record = std::move(records_.extract(job).mapped());
    numbers_.erase(record.job.id());
    open_.erase(job);
    changes_.erase(job);
    damaged_.erase(job);
    Usage& usage = usage_.at(record.key);
    usage.bytes -= record.bytes;
    if (--usage.jobs == 0) usage_.erase(record.key);
  }
  return absl::OkStatus();
}

JobRecord& JobTable::Edit(int64_t job) {
  const auto [change, added] = changes_.try_emplace(job);
  if (added) change->second.record = records_.at(job);
  return change->second.record;
}

void JobTable::AddPart(int64_t job, v1::StreamChatResponse part) {
  JobRecord& record = Edit(job);
  record.job.set_state(v1::JOB_STATE_IN_PROGRESS);
  record.job.set_parts(record.job.parts() + 1);
  record.bytes += part.ByteSizeLong();
  record.strikes = 0;
  *changes_.at(job).parts.add_parts() = std::move(part);
}

void JobTable::End(int64_t job, v1::JobState state, const absl::Status& error) {
  JobRecord& record = Edit(job);
  record.running = false;
  record.job.set_state(state);
  if (!error.ok()) *record.job.mutable_error() = ToJobError(error);
  SetProtoTime(absl::Now(), *record.job.mutable_end_time());
  open_.erase(job);
}

absl::Status JobTable::Commit() {
  if (changes_.empty()) return absl::OkStatus();
  std::vector<Journal::Update> updates;
  updates.reserve(changes_.size());
  for (const auto& [job, change] : changes_) updates.push_back({&change.record, &change.parts});
  RETURN_IF_ERROR(JournalFailure("written", journal_.Write(updates)));
  for (auto& [job, change] : std::exchange(changes_, {})) {
    JobRecord& record = records_.at(job);
    usage_.at(record.key).bytes += change.record.bytes - record.bytes;
    record = std::move(change.record);
  }
  return absl::OkStatus();
}

}  // namespace drover
