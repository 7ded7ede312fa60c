#pragma once

#include <iostream>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "lib/text/table.h"

namespace drover::cli {

// Options with a short timeout, for calls that the daemon answers at once.
CallOptions QuickCall();

// Prints the failure on stderr, and returns the exit code for it.
ExitCode Report(const absl::Status& status);

// FormatTable() for 80 columns, or for the terminal if that is wider.
std::string Table(const TableRows& rows);

// Strips control characters if `fd` is a terminal, so that a model cannot emit escape sequences.
std::string ForTerminal(std::string text, int fd);

// Prints every field, including defaults, under its name in the .proto file.
std::string ToJson(const google::protobuf::Message& message, bool one_line = false);

// Reports a failed call, or prints its response: as JSON, or as the text that `format` makes of it.
template <typename Response, typename Format>
ExitCode Print(const absl::StatusOr<Response>& response, bool json, const Format& format) {
  if (!response.ok()) return Report(response.status());
  std::cout << (json ? ToJson(*response) : format(*response));
  return kOk;
}

// "WORKER_STATE_NO_MODEL" and "WORKER_STATE_" give "no-model".
std::string EnumWord(std::string_view name, std::string_view prefix);

absl::Duration SpanOf(const google::protobuf::Duration& span);
std::string LocalTime(const google::protobuf::Timestamp& time);

}  // namespace drover::cli
