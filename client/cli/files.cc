#include "client/cli/files.h"

#include <google/protobuf/json/json.h>
#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

absl::StatusOr<std::string> ReadAll(std::istream& in, const std::string& name) {
  constexpr size_t kMaxBytes = size_t{16} << 20;
  std::string text;
  for (std::string block(65536, '\0'); in;) {
    text.append(block, 0, in.read(block.data(), std::ssize(block)).gcount());
    if (text.size() > kMaxBytes) return absl::InvalidArgumentError(name + " is over 16 MiB");
  }
  if (ToValidUtf8(text) != text) return absl::InvalidArgumentError(name + " is not UTF-8 text");
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

}  // namespace

std::string ReadTextFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const absl::StatusOr<std::string> text = ReadAll(file, path);
  if (!text.ok()) throw CLI::ValidationError(std::string(text.status().message()));
  if (text->empty()) throw CLI::ValidationError(path + " is empty, or cannot be read");
  return *text;
}

void ReadMessageFile(const std::string& path, google::protobuf::Message& message) {
  const absl::Status status =
      google::protobuf::json::JsonStringToMessage(ReadTextFile(path), &message);
  if (!status.ok()) throw CLI::ValidationError(path, std::string(status.message()));
}

absl::StatusOr<std::string> ReadInput() {
  absl::StatusOr<std::string> text = ReadAll(std::cin, "stdin");
  if (text.ok()) absl::StripTrailingAsciiWhitespace(&*text);
  return text;
}

}  // namespace drover::cli
