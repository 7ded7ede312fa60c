#pragma once

#include <string>

namespace drover {

// Logs to stderr. If stderr is the systemd journal, each line starts with its syslog priority
// instead of a timestamp.
void StartLog();
void SetLogLevel(const std::string& level);

}  // namespace drover
