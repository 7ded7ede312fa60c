// What the commands read: UTF-8 text of up to 16 MiB.
#pragma once

#include <google/protobuf/message.h>
#include <string>
#include "absl/status/statusor.h"

namespace drover::cli {

// Both throw CLI::ValidationError, for use while flags are parsed.
std::string ReadTextFile(const std::string& path);
void ReadMessageFile(const std::string& path, google::protobuf::Message& message);

// All of stdin, without a BOM and the white space at its end.
absl::StatusOr<std::string> ReadInput();

}  // namespace drover::cli
