// The commands that look at this machine, and need no daemon.
#pragma once

#include <string>
#include <vector>
#include "client/cli/commands.h"

namespace drover::cli {

ExitCode Devices();
// `flags` are those of droverd.
ExitCode Doctor(const std::vector<std::string>& flags);

}  // namespace drover::cli
