#include "daemon/background/job_watchers.h"

#include "daemon/background/job_request.h"
#include "lib/errors/failure.h"

namespace drover {

void JobWatchers::Add(const JobRecord& record, uint64_t from, JobWatcher watcher,
                      std::shared_ptr<const std::atomic<bool>> cancelled) {
  absl::Status status;
  if (watches_.size() >= kMaxWatchers) {
    status =
        Failure(Reason::kQueueFull, kMaxWatchers, " clients already watch background requests");
  } else if (watcher.on_begin) {
    const absl::StatusOr<state::v1::JobRequest> request = table_.Request(record.number);
    status =
        request.ok() ? watcher.on_begin(record.job, request->dialect_state()) : request.status();
  }
  if (!status.ok()) return watcher.on_end(status);
  watches_.push_back({record.number, from, std::move(watcher), std::move(cancelled)});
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
    if (watch.next - first >= kPartsInATurn || !watch.watcher.keeps_up()) return Progress::kBehind;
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
