#pragma once

#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace drover::cli {

// Options with a short timeout, for calls that the daemon answers at once.
CallOptions QuickCall();

// Prints the failure on stderr, and returns the exit code for it.
ExitCode Report(const absl::Status& status);

// Formats rows as aligned columns. All rows must have the same number of cells.
std::string Table(const std::vector<std::vector<std::string>>& rows);

// Prints every field, including defaults, under its name in the .proto file.
std::string ToJson(const google::protobuf::Message& message, bool one_line = false);

// "WORKER_STATE_NO_MODEL" and "WORKER_STATE_" give "no-model".
std::string EnumWord(std::string_view name, std::string_view prefix);

absl::Duration SpanOf(const google::protobuf::Duration& span);
std::string LocalTime(const google::protobuf::Timestamp& time);

}  // namespace drover::cli
