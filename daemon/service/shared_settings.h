#pragma once

#include <memory>

#include "config/settings.h"
#include "lib/process/mutex.h"

namespace drover {

// The current daemon-wide settings. Safe on any thread. The lists of models and devices are left
// empty, because the pool owns them.
class SharedSettings {
 public:
  explicit SharedSettings(const Settings& settings) { Set(settings); }

  std::shared_ptr<const Settings> Get() const {
    const MutexLock lock(mutex_);
    return settings_;
  }

  void Set(Settings settings) {
    settings.models.clear();
    settings.devices.clear();
    const MutexLock lock(mutex_);
    settings_ = std::make_shared<const Settings>(std::move(settings));
  }

 private:
  mutable Mutex mutex_;
  std::shared_ptr<const Settings> settings_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace drover
