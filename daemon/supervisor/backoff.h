#pragma once

#include <cstdint>
#include <deque>

#include "absl/time/time.h"
#include "config/settings.h"

namespace drover {

// A request that has been through this many crashes without making progress becomes a suspect, and
// runs alone on a worker. A single crash may have any cause, so its requests are simply retried.
inline constexpr int kCrashesToSuspect = 2;

// The delay after `failures` consecutive failures: zero after the first, then `initial`, doubling
// each time. `random` (0 to 1) adds up to 25% of jitter. The result never exceeds `cap`.
absl::Duration BackoffDelay(int failures, absl::Duration initial, absl::Duration cap,
                            double random);

// Decides when a device's worker is restarted after a crash, and when the device is quarantined. It
// is told only about crashes that are blamed on the device, rather than on a request or a model.
class RestartPolicy {
 public:
  struct Verdict {
    absl::Duration delay;
    bool quarantine = false;
  };

  explicit RestartPolicy(const Supervision& rules) : rules_(rules) {}

  void SetRules(const Supervision& rules) { rules_ = rules; }

  Verdict OnCrash(uint64_t crash, absl::Time now, double random, bool had_requests = false);
  // Quarantines the device now, whatever its count of crashes.
  Verdict Quarantine();
  // Stops counting a crash against the device, because it turned out to be a request's fault.
  void ReassignBlame(uint64_t crash);
  // The worker has been ready for `healthy_after`.
  void OnStable();
  void Forget();

 private:
  struct Crash {
    uint64_t id;
    absl::Time time;
  };

  Supervision rules_;
  std::deque<Crash> window_;
  std::deque<uint64_t> streak_;  // The ids of the crashes since the last OnStable().
  bool on_probation_ = false;    // Has been quarantined since the last OnStable().
};

}  // namespace drover
