// Values as they appear in messages, logs and tables.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace drover {

// Makes untrusted text safe for a log or a terminal. Returns one line of valid UTF-8: control
// characters and invalid bytes are escaped, and anything past `max_bytes` becomes "...".
std::string Printable(std::string_view text, size_t max_bytes = 1000);

// Printable text in double quotes.
std::string Quoted(std::string_view text);

// A flag's value as it was meant: \n, \t and \\ become their characters.
std::string Unescaped(std::string_view typed);

std::string FormatBytes(uint64_t bytes);         // "269.1 MB"
std::string FormatParameters(uint64_t count);    // "134.52M", "3.1B"
std::string HumanDuration(absl::Duration span);  // "250ms", "4.2s", "3h2m5s"

}  // namespace drover
