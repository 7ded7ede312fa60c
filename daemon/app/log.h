#pragma once

#include <string>

namespace drover {

// To stderr. If that is the journal, each line starts with its priority, and has no time.
void StartLog();
void SetLogLevel(const std::string& level);

}  // namespace drover
