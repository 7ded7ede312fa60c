#pragma once

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "config/settings.h"

namespace drover {

// The text to print for --help or --version.
struct HelpText {
  std::string text;
};

// Reads droverd's command line, and the config file that it names. Flags override the file. The
// result has been through CompleteSettings().
absl::StatusOr<std::variant<Settings, HelpText>> ReadFlags(int argc, const char* const* argv);

}  // namespace drover
