// What the daemon makes of this machine's devices, and of the builds of llama.cpp for them.
#pragma once

#include <functional>
#include <optional>

#include "config/settings.h"

namespace drover {

// Puts the best device in settings that have `best_device`.
//
// Once it has found a GPU, it keeps that for as long as the runtimes are the same, so that a reload
// does not move a model because of a passing fault in a driver. Until then it probes every time,
// because a GPU's driver may come up after the daemon.
class DeviceChooser {
 public:
  explicit DeviceChooser(std::filesystem::path worker) : worker_(std::move(worker)) {}

  // Blocks while it probes, for up to 30 s for each runtime. True if its choice has changed.
  bool Choose(Settings& settings, const std::function<bool()>& cancelled = nullptr);
  // How long after that call to try again, without being asked. Probes that find no GPU are
  // repeated four times in the first minutes; probes that fail are repeated until one works.
  absl::Duration RetryAfter() const { return retry_after_; }

 private:
  std::filesystem::path worker_;
  std::optional<std::string> runtimes_;  // Those of the last probe that worked.
  std::string gpu_;                      // Its backend, or empty for the CPU.
  int misses_ = 0;                       // Probes in a row that failed or found no GPU.
  absl::Duration retry_after_ = absl::InfiniteDuration();
};

// Notes each device's runtime, so that a reload replaces its worker if that has changed.
void NoteRuntimes(Settings& settings);

}  // namespace drover
