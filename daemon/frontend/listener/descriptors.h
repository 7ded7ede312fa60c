#pragma once

#include "config/settings.h"

namespace drover {

// Raises RLIMIT_NOFILE, and lowers the limits on connections if necessary, so that clients can
// never use up the file descriptors that are needed to restart a worker.
Limits WithinDescriptors(const Settings& settings);

}  // namespace drover
