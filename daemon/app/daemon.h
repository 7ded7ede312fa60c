#pragma once

#include <functional>

#include "daemon/app/setup.h"

namespace drover {

// As in sysexits.h.
enum ExitCode { kExitOk = 0, kExitBadModel = 66, kExitUnavailable = 69, kExitBadSettings = 78 };

// Serves until SIGTERM or SIGINT, and then drains. Exits at startup if no model can be loaded,
// unless it runs under systemd. `read_again` rereads the settings for a reload.
ExitCode RunDaemon(Setup setup, std::function<absl::StatusOr<Setup>()> read_again);

// For `--check`: makes the checks that a reload makes before it changes anything.
absl::Status CheckSetup(Setup setup);

// The settings as the daemon would run with them, on the device that it would choose.
Settings EffectiveSettings(Setup setup);

}  // namespace drover
