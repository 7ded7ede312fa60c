#pragma once

#include <cstdint>
#include <deque>

#include "absl/time/time.h"
#include "config/settings.h"

namespace drover {

// A request is suspected, and run alone, after this many crashes without progress. One crash may
// be anyone's fault, and its requests are simply tried again.
inline constexpr int kCrashesToSuspect = 2;

// The wait after `failures` in a row: none after the first, then `initial`, doubling, with up to
// a quarter more by `random` (0 to 1), and never more than `cap`.
absl::Duration BackoffDelay(int failures, absl::Duration initial, absl::Duration cap,
                            double random);

// Decides when a device is started again. It is told only of crashes that count against it.
class RestartPolicy {
 public:
  struct Verdict {
    absl::Duration delay;
    bool quarantine = false;
  };

  explicit RestartPolicy(const Supervision& rules) : rules_(rules) {}

  void SetRules(const Supervision& rules) { rules_ = rules; }

  Verdict OnCrash(uint64_t crash, absl::Time now, double random, bool had_requests = false);
  // The crash turned out to be a request's fault.
  void Discount(uint64_t crash);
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
  std::deque<uint64_t> streak_;  // Since the last healthy spell.
  bool on_probation_ = false;    // Quarantined since the last healthy spell.
};

}  // namespace drover
