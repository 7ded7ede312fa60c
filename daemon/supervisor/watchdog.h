#pragma once

#include <array>
#include <optional>
#include <string>

#include "config/settings.h"
#include "daemon/supervisor/deadlines.h"
#include "proto/wire.h"

namespace drover {

// How often a worker sends a heartbeat, and how often the daemon checks for one.
absl::Duration HeartbeatInterval(const Supervision& rules);

// Detects a frozen or hung worker. Each worker process has its own Watchdog.
class Watchdog {
 public:
  // The kinds of work that the daemon is waiting for the worker to finish.
  struct Work {
    bool loading = false;  // Opening the device, or loading and first running a model.
    // A model's first probe is running, and no request is waiting behind it.
    bool first_step = false;
    bool generating = false;
    bool tokenizing = false;
  };

  Watchdog(const Supervision& rules, absl::Time started) : rules_(&rules), last_frame_(started) {}

  void OnReport(const wire::Report& report, absl::Time now);
  // Restarts the load deadline: each load gets the whole `load_timeout`, plus `extra` for the time
  // that a vendor's program may take.
  void OnLoadStarted(absl::Duration extra = absl::ZeroDuration()) {
    loading_.reset();
    extra_load_time_ = extra;
  }

  void OnLoadProgress() { loading_.reset(); }

  // Returns nothing if the worker is healthy. Otherwise describes the hang, in words that complete
  // the sentence "the worker ...".
  std::optional<std::string> Check(const Work& work, Deadlines& deadlines);

 private:
  // When outstanding work of one kind last made progress. Empty if none is being timed.
  using Since = std::optional<absl::Time>;

  const Supervision* rules_;
  absl::Time last_frame_;
  bool heard_ = false;
  wire::Heartbeat heartbeat_;
  Since loading_;
  absl::Duration extra_load_time_;
  Since generating_;
  Since tokenizing_;
  std::array<Since, 3> tokenizing_long_;
};

// A clock that advances only while the daemon is running. The event loop updates it at least once
// per heartbeat interval, so a longer gap means that the daemon was paused. The gap is cut short,
// so that a worker that was paused too is not taken for hung.
class AwakeClock {
 public:
  explicit AwakeClock(const Supervision& rules) : longest_gap_(HeartbeatInterval(rules) * 1.5) {}

  void Pass(absl::Duration elapsed) { now_ += std::min(elapsed, longest_gap_); }
  absl::Time now() const { return now_; }

 private:
  absl::Duration longest_gap_;
  absl::Time now_ = absl::UnixEpoch();
};

}  // namespace drover
