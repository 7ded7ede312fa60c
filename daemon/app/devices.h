// What the daemon makes of this machine's devices, and of the builds of llama.cpp for them.
#pragma once

#include <optional>

#include "config/settings.h"

namespace drover {

// Puts the best device in settings that have `best_device`. It keeps its choice for as long as the
// runtimes are the same, so that a reload does not move a model for a driver's passing fault.
class DeviceChooser {
 public:
  explicit DeviceChooser(std::filesystem::path worker) : worker_(std::move(worker)) {}

  void Choose(Settings& settings);

 private:
  std::filesystem::path worker_;
  std::optional<std::string> runtimes_;  // Those that it chose with.
  std::string gpu_;
};

// Notes each device's runtime, so that a reload replaces its worker if that has changed.
void NoteRuntimes(Settings& settings);

}  // namespace drover
