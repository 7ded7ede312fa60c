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

absl::StatusOr<std::string> ReadBytes(std::istream& in, const std::string& name) {
  constexpr size_t kMaxBytes = size_t{32} << 20;
  std::string text;
  for (std::string block(65536, '\0'); in;) {
    text.append(block, 0, in.read(block.data(), std::ssize(block)).gcount());
    if (text.size() > kMaxBytes) return absl::InvalidArgumentError(name + " is over 32 MiB");
  }
  return text;
}

absl::StatusOr<std::string> ReadAll(std::istream& in, const std::string& name) {
  const absl::StatusOr<std::string> bytes = ReadBytes(in, name);
  if (!bytes.ok()) return bytes.status();
  const std::string& text = *bytes;
  if (ToValidUtf8(text) != text) return absl::InvalidArgumentError(name + " is not UTF-8 text");
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

std::string ReadFileWith(decltype(&ReadAll) read, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const absl::StatusOr<std::string> text = read(file, path);
  if (!text.ok()) throw CLI::ValidationError(std::string(text.status().message()));
  if (text->empty()) throw CLI::ValidationError(path + " is empty, or cannot be read");
  return *text;
}

}  // namespace

std::string ReadTextFile(const std::string& path) { return ReadFileWith(ReadAll, path); }

v1::Image ReadImageFile(const std::string& path) {
  v1::Image image;
  image.set_data(ReadFileWith(ReadBytes, path));
  return image;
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
