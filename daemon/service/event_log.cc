#include "daemon/service/event_log.h"

#include <spdlog/spdlog.h>

#include "daemon/supervisor/history.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kKeptEvents = 256;
constexpr size_t kMaxWatchers = 64;

spdlog::level::level_enum LevelOf(const v1::Event& event) {
  switch (event.kind()) {
    case v1::EVENT_KIND_WORKER_CRASHED:
    case v1::EVENT_KIND_MODEL_FAILED:
    case v1::EVENT_KIND_REQUEST_POISON:
    case v1::EVENT_KIND_JOURNAL_FAILED:
      return spdlog::level::err;
    case v1::EVENT_KIND_MEMORY_LIMIT:
      return spdlog::level::warn;
    default:
      return event.state() == v1::WORKER_STATE_QUARANTINED ||
                     event.state() == v1::WORKER_STATE_STUCK
                 ? spdlog::level::warn
                 : spdlog::level::info;
  }
}

absl::Status Closing() { return Failure(Reason::kShuttingDown, "the daemon is shutting down"); }

}  // namespace

v1::Event DaemonEvent(v1::EventKind kind, std::string_view message, const std::string& request_id) {
  v1::Event event;
  SetProtoTime(absl::Now(), *event.mutable_time());
  event.set_kind(kind);
  event.set_request_id(request_id);
  event.set_message(Printable(message));
  return event;
}

void EventLog::Add(const v1::Event& event) {
  const std::string subject = !event.request_id().empty()
                                  ? absl::StrCat("request ", event.request_id(), ": ")
                              : !event.model().empty() ? absl::StrCat("model ", event.model(), ": ")
                                                       : "";
  spdlog::log(LevelOf(event), "{}{}{}{}", event.device(), event.device().empty() ? "" : ": ",
              subject, event.message());
  const MutexLock lock(mutex_);
  ++version_;
  kept_.push_back(event);
  if (kept_.size() > kKeptEvents) kept_.pop_front();
  std::erase_if(watchers_, [&](const auto& entry) {
    if (entry.second.on_event(event)) return false;
    entry.second.on_end(Failure(Reason::kClientTooSlow, "the client stopped reading events"));
    return true;
  });
}

std::vector<v1::Event> EventLog::Recent(size_t count) const {
  const MutexLock lock(mutex_);
  return {kept_.end() - static_cast<ptrdiff_t>(std::min(count, kept_.size())), kept_.end()};
}

uint64_t EventLog::version() const {
  const MutexLock lock(mutex_);
  return version_;
}

void EventLog::SetEarlierRuns(std::span<const v1::Event> events, v1::ListCrashesResponse crashes) {
  const MutexLock lock(mutex_);
  events = events.last(std::min(events.size(), kKeptEvents - kept_.size()));
  kept_.insert(kept_.begin(), events.begin(), events.end());
  earlier_crashes_ = std::move(crashes);
}

v1::ListCrashesResponse EventLog::EarlierCrashes() const {
  const MutexLock lock(mutex_);
  return earlier_crashes_;
}

CancelHandle EventLog::Watch(size_t recent, Watcher watcher) {
  const MutexLock lock(mutex_);
  if (closed_ || watchers_.size() == kMaxWatchers) {
    watcher.on_end(
        closed_ ? Closing()
                : Failure(Reason::kQueueFull, kMaxWatchers, " clients already watch events"));
    return [] {};
  }
  for (size_t i = kept_.size() - std::min(recent, kept_.size()); i < kept_.size(); ++i)
    watcher.on_event(kept_[i]);
  watchers_.emplace(++last_watcher_, std::move(watcher));
  return [this, id = last_watcher_] {
    const MutexLock inner(mutex_);
    watchers_.erase(id);
  };
}

void EventLog::Close() {
  const MutexLock lock(mutex_);
  closed_ = true;
  for (const auto& [id, watcher] : std::exchange(watchers_, {})) watcher.on_end(Closing());
}

}  // namespace drover
