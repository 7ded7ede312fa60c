#include "daemon/supervisor/backoff.h"

#include <algorithm>
#include <cmath>

namespace drover {
namespace {

// Enough doublings to reach any cap.
constexpr int kLongestStreak = 64;

}  // namespace

absl::Duration BackoffDelay(int failures, absl::Duration initial, absl::Duration cap,
                            double random) {
  if (failures <= 1) return absl::ZeroDuration();
  return std::min(cap,
                  initial * std::ldexp(1 + random / 4, std::min(failures, kLongestStreak) - 2));
}

RestartPolicy::Verdict RestartPolicy::OnCrash(uint64_t crash, absl::Time now, double random,
                                              bool had_requests) {
  streak_.push_back(crash);
  if (streak_.size() > kLongestStreak) streak_.pop_front();
  if (rules_.quarantine_crashes > 0) {
    window_.push_back({crash, now});
    while (now - window_.front().time > rules_.quarantine_window) window_.pop_front();
    // On probation one crash quarantines the device again, unless requests were running. Then it
    // takes enough crashes for a poison request to be isolated and blamed instead.
    const bool relapse =
        on_probation_ && (!had_requests || std::ssize(window_) > kCrashesToSuspect);
    if (relapse || std::ssize(window_) >= rules_.quarantine_crashes) return Quarantine();
  }
  return {BackoffDelay(static_cast<int>(streak_.size()), rules_.backoff_initial, rules_.backoff_max,
                       random)};
}

RestartPolicy::Verdict RestartPolicy::Quarantine() {
  on_probation_ = true;
  window_.clear();
  return {rules_.quarantine_retry, true};
}

void RestartPolicy::ReassignBlame(uint64_t crash) {
  std::erase(streak_, crash);
  std::erase_if(window_, [&](const Crash& counted) { return counted.id == crash; });
}

void RestartPolicy::OnStable() {
  streak_.clear();
  on_probation_ = false;
}

void RestartPolicy::Forget() {
  OnStable();
  window_.clear();
}

}  // namespace drover
