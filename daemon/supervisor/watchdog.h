#pragma once

#include <optional>
#include <string>

#include "config/settings.h"
#include "daemon/supervisor/deadlines.h"
#include "proto/wire.h"

namespace drover {

// How often a worker beats, and how often the daemon looks.
absl::Duration HeartbeatInterval(const Supervision& rules);

// Notices a frozen or hung process. One for each process.
class Watchdog {
 public:
  // What the worker owes the daemon.
  struct Work {
    bool loading = false;     // Opening the device, or loading and first running a model.
    bool first_step = false;  // A model's, with no request held up by it.
    bool generating = false;
    bool tokenizing = false;
  };

  Watchdog(const Supervision& rules, absl::Time started) : rules_(&rules), last_frame_(started) {}

  void OnReport(const wire::Report& report, absl::Time now);
  // Each load has the whole deadline, and on top of it the time that a vendor's program may take.
  void OnLoadStarted(absl::Duration extra = absl::ZeroDuration()) {
    loading_.reset();
    extra_load_time_ = extra;
  }

  // What is wrong, in words that follow "the worker", if anything is.
  std::optional<std::string> Check(const Work& work, Deadlines& deadlines);

 private:
  // When some work that is still owed last advanced.
  using Since = std::optional<absl::Time>;

  const Supervision* rules_;
  absl::Time last_frame_;
  bool heard_ = false;
  wire::Heartbeat heartbeat_;
  Since loading_;
  absl::Duration extra_load_time_;
  Since generating_;
  Since tokenizing_;
};

// Time that passes only while the daemon runs. The loop reads it at every heartbeat interval, so a
// longer gap is a pause, and a worker that was paused too must not be blamed for it.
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
