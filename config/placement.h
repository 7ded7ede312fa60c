#pragma once

#include "config/settings.h"

namespace drover {

// The part of CompleteSettings() that names the devices and the models, adds default devices, and
// places each model on its devices.
absl::Status CompleteDevicesAndModels(Settings& settings);

}  // namespace drover
