// Chooses the device to use when none is configured, and the runtime (build of llama.cpp) for each
// device.
#pragma once

#include <functional>
#include <optional>

#include "config/settings.h"

namespace drover {

// Fills in the best available device, for settings that have `best_device` set. Not thread-safe.
//
// Once it has found a GPU, it keeps that choice until the installed runtimes change, so that a
// reload does not move a model because of a transient driver fault. Until then it probes on every
// call, because a GPU's driver may start after the daemon.
class DeviceChooser {
 public:
  explicit DeviceChooser(std::filesystem::path worker) : worker_(std::move(worker)) {}

  // Blocks while it probes, for up to 30 s per runtime. Returns true if the choice has changed.
  // `postponed` also ends a probe, but only one that repeats a probe of the same runtimes, and
  // RetryAfter() is then zero.
  bool Choose(Settings& settings, const std::function<bool()>& cancelled = nullptr,
              const std::function<bool()>& postponed = nullptr);
  // How long after the last Choose() the owner should call it again. A probe that finds no GPU is
  // repeated four times in the first minutes. A probe that fails is repeated with exponential
  // backoff until one succeeds.
  absl::Duration RetryAfter() const { return retry_after_; }

 private:
  std::filesystem::path worker_;
  std::optional<std::string> runtimes_;  // Identifies the runtimes at the last successful probe.
  std::optional<std::string> tried_;     // The same for the last probe, successful or not.
  std::string gpu_;                      // The chosen GPU's backend, or empty for the CPU.
  int misses_ = 0;                       // Probes in a row that failed or found no GPU.
  absl::Duration retry_after_ = absl::InfiniteDuration();
};

// Divides the cgroup's CPU quota among the devices. Also records each device's runtime in its
// settings, so that a reload restarts the worker if the runtime has changed.
void FitToMachine(Settings& settings);

}  // namespace drover
