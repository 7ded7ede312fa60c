#include "daemon/background/job_watchers.h"

#include "daemon/background/job_request.h"
#include "lib/errors/failure.h"

namespace drover {

namespace {

// For each key. A dialect keeps its own copy of a job's state for each watcher.
constexpr size_t kMaxWatchers = 1024;
constexpr size_t kMaxWatcherBytes = 128 << 20;
constexpr std::chrono::minutes kLongestStall{5};

}  // namespace

void JobWatchers::Add(const JobRecord& record, uint64_t from, JobWatcher watcher,
                      std::shared_ptr<const std::atomic<bool>> cancelled) {
  size_t count = 0;
  size_t bytes = 0;
  for (const Watch& watch : watches_) {
    if (watch.key != record.key || *watch.cancelled) continue;
    ++count;
    bytes += watch.bytes;
  }
  if (count >= kMaxWatchers || bytes >= kMaxWatcherBytes) {
    return watcher.on_end(Failure(Reason::kQueueFull, "this key already watches ", count,
                                  " background requests, which is all that there is room for"));
  }
  bytes = 0;
  if (watcher.on_begin) {
    const absl::StatusOr<state::v1::JobRequest> request = table_.Request(record.number);
    const absl::Status status =
        request.ok() ? watcher.on_begin(record.job, request->dialect_state()) : request.status();
    if (!status.ok()) return watcher.on_end(status);
    bytes = request->dialect_state().size();
  }
  watches_.push_back(
      {record.number, record.key, bytes, from, std::move(watcher), std::move(cancelled)});
}

JobWatchers::Progress JobWatchers::Advance(Watch& watch, absl::Duration keepalive) {
  constexpr uint64_t kPartsInATurn = 4096;
  if (*watch.cancelled) return Progress::kEnded;
  const auto record = table_.all().find(watch.job);
  if (record == table_.all().end()) {
    watch.watcher.on_end(Failure(Reason::kJobNotFound, "the background request was deleted"));
    return Progress::kEnded;
  }
  const v1::Job& job = record->second.job;
  const auto now = std::chrono::steady_clock::now();
  for (const uint64_t first = watch.next; watch.next < job.parts(); watch.last_sent = now) {
    if (watch.next - first >= kPartsInATurn) return Progress::kBehind;
    if (!watch.watcher.keeps_up()) {
      if (now - watch.last_sent < kLongestStall) return Progress::kBehind;
      watch.watcher.on_end(Failure(Reason::kClientTooSlow, "the client stopped reading"));
      return Progress::kEnded;
    }
    absl::StatusOr<state::v1::JobParts> parts = table_.PartsFrom(watch.job, watch.next);
    if (!parts.ok()) {
      watch.watcher.on_end(parts.status());
      return Progress::kEnded;
    }
    for (v1::StreamChatResponse& part : *parts->mutable_parts())
      watch.watcher.on_part(job, watch.next++, std::move(part));
  }
  if (HasEnded(job)) {
    watch.watcher.on_end(job);
    return Progress::kEnded;
  }
  if (watch.watcher.on_silence && absl::FromChrono(now - watch.last_sent) >= keepalive) {
    watch.last_sent = now;
    watch.watcher.on_silence();
  }
  return Progress::kCaughtUp;
}

bool JobWatchers::Pump(absl::Duration keepalive) {
  bool behind = false;
  for (auto watch = watches_.begin(); watch != watches_.end();) {
    const Progress progress = Advance(*watch, keepalive);
    behind = behind || progress == Progress::kBehind;
    watch = progress == Progress::kEnded ? watches_.erase(watch) : std::next(watch);
  }
  return behind;
}

void JobWatchers::End(const absl::Status& why, bool only_open_jobs) {
  watches_.remove_if([&](const Watch& watch) {
    if (only_open_jobs && !table_.open().contains(watch.job)) return false;
    watch.watcher.on_end(why);
    return true;
  });
}

}  // namespace drover
