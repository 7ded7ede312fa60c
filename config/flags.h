#pragma once

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "config/settings.h"

namespace drover {

// What --help or --version asks to print.
struct HelpText {
  std::string text;
};

// Reads droverd's command line, and the config file that it names. Flags win over the file. The
// settings are complete.
absl::StatusOr<std::variant<Settings, HelpText>> ReadFlags(int argc, const char* const* argv);

}  // namespace drover
