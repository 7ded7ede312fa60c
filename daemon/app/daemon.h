#pragma once

#include "config/settings.h"

namespace drover {

// As in sysexits.h.
enum ExitCode { kExitOk = 0, kExitBadModel = 66, kExitUnavailable = 69, kExitBadSettings = 78 };

// Serves until SIGTERM or SIGINT, and then drains. Gives up at the start if no model can be loaded.
ExitCode RunDaemon(Settings settings);

}  // namespace drover
