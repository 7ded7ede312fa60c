// Reads the commands' input, which must be UTF-8 text of up to 16 MiB.
#pragma once

#include <google/protobuf/message.h>
#include <string>
#include "absl/status/statusor.h"

namespace drover::cli {

// Both throw CLI::ValidationError, for use while flags are parsed.
std::string ReadTextFile(const std::string& path);
void ReadMessageFile(const std::string& path, google::protobuf::Message& message);

// All of stdin, without a leading BOM or trailing whitespace.
absl::StatusOr<std::string> ReadInput();

}  // namespace drover::cli
