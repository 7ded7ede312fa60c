#include "worker/import/json_file.h"

#include <fstream>

#include "absl/strings/match.h"
#include "lib/errors/macros.h"

namespace drover {

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  constexpr uintmax_t kMaxBytes = 256 << 20;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size > kMaxBytes) {
    return Failure(Reason::kModelInvalid, "cannot read ", path.filename().string(), ": ",
                   error ? error.message() : "it is over 256 MiB");
  }
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), static_cast<ptrdiff_t>(size))) {
    return Failure(Reason::kModelInvalid, "cannot read ", path.string());
  }
  if (absl::StartsWith(text, "\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view name) {
  return WithJsonErrors(name, [&]() -> absl::StatusOr<Json> {
    Json json = Json::parse(text);
    if (!json.is_object()) return Failure(Reason::kModelInvalid, name, " is not a JSON object");
    return absl::StatusOr<Json>(std::in_place, std::move(json));
  });
}

absl::StatusOr<Json> ReadJsonFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  return ParseJsonObject(text, path.filename().string());
}

absl::StatusOr<Json> ReadOptionalJsonFile(const std::filesystem::path& path) {
  if (std::error_code error; std::filesystem::exists(path, error)) return ReadJsonFile(path);
  return absl::StatusOr<Json>(std::in_place);
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

}  // namespace drover
