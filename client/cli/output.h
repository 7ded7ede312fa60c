#pragma once

#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace drover::cli {

// For calls that the daemon answers from memory.
CallOptions QuickCall();

// Prints the failure on stderr.
ExitCode Report(const absl::Status& status);

// Rows of equal length, in columns.
std::string Table(const std::vector<std::vector<std::string>>& rows);

// With every field, under its name in the .proto file.
std::string ToJson(const google::protobuf::Message& message, bool one_line = false);

// "WORKER_STATE_NO_MODEL" and "WORKER_STATE_" give "no-model".
std::string EnumWord(std::string_view name, std::string_view prefix);

absl::Duration SpanOf(const google::protobuf::Duration& span);
std::string LocalTime(const google::protobuf::Timestamp& time);

}  // namespace drover::cli
