// Reads the commands' input: images, and UTF-8 text. Each may have up to 32 MiB.
#pragma once

#include <google/protobuf/message.h>
#include <string>
#include "absl/status/statusor.h"
#include "drover/client.h"

namespace drover::cli {

// These throw CLI::ValidationError, for use while flags are parsed.
std::string ReadTextFile(const std::string& path);
void ReadMessageFile(const std::string& path, google::protobuf::Message& message);
v1::Image ReadImageFile(const std::string& path);

// All of stdin, without a leading BOM or trailing whitespace.
absl::StatusOr<std::string> ReadInput();

}  // namespace drover::cli
