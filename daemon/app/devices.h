// What the daemon makes of this machine's devices, and of the builds of llama.cpp for them.
#pragma once

#include <map>

#include "config/settings.h"
#include "drover/v1/admin.pb.h"

namespace drover {

// Needs `best_device`.
void ChooseDevice(Settings& settings, const std::filesystem::path& worker);

// Notes each device's runtime, so that a reload replaces its worker if that has changed.
void NoteRuntimes(Settings& settings);

// Warns, once for each, of a device's build that is slower than it need be.
class BuildAdviser {
 public:
  void Look(const v1::ListWorkersResponse& workers, const Settings& settings);

 private:
  std::map<std::string, std::vector<std::string>> seen_;
};

}  // namespace drover
