#pragma once

#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "daemon/service/request.h"
#include "drover/v1/admin.pb.h"
#include "lib/process/mutex.h"

namespace drover {

// An event that belongs to no device, and happens now.
v1::Event DaemonEvent(v1::EventKind kind, std::string_view message,
                      const std::string& request_id = "");

// Logs events, keeps the latest, and passes them to watchers. It also holds what the journal knows
// of earlier runs. Safe on any thread.
class EventLog {
 public:
  struct Watcher {
    // Must not block. Returns false if the watcher is too far behind, which ends the watch.
    std::function<bool(const v1::Event&)> on_event;
    std::function<void(const absl::Status&)> on_end;
  };

  void Add(const v1::Event& event);
  // Up to `count` of the latest events, oldest first.
  std::vector<v1::Event> Recent(size_t count) const;
  // Rises with each event.
  uint64_t version() const;
  // Puts the events of earlier runs before those of this one.
  void SetEarlierRuns(std::span<const v1::Event> events, v1::ListCrashesResponse crashes);
  v1::ListCrashesResponse EarlierCrashes() const;
  CancelHandle Watch(size_t recent, Watcher watcher);
  // Ends all watches, and refuses later ones.
  void Close();

 private:
  mutable Mutex mutex_;
  std::deque<v1::Event> kept_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, Watcher> watchers_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_watcher_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  v1::ListCrashesResponse earlier_crashes_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace drover
