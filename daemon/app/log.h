// The daemon's log. Lines go through a bounded queue to a thread that writes them, so a stderr that
// nobody reads cannot stop the daemon. While the queue is full, new lines are dropped and counted.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace drover {

// If stderr is the systemd journal, each line starts with its syslog priority instead of a time.
void StartLog();
void SetLogLevel(const std::string& level);
// Writes a line to stdout, through the same queue.
void PrintLine(std::string_view text);
uint64_t DroppedLogLines();
// Writes what is left. If stderr does not take that within 2 s, exits at once with `exit_code`.
void EndLog(int exit_code);

}  // namespace drover
