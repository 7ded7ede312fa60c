#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/errors/failure.h"

namespace drover {

using Json = nlohmann::json;

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);
// Fails unless `text` is a JSON object. `name` is used in error messages.
absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view name);
absl::StatusOr<Json> ReadJsonFile(const std::filesystem::path& path);
// Returns JSON null if there is no such file.
absl::StatusOr<Json> ReadOptionalJsonFile(const std::filesystem::path& path);

// Returns the member `key`, or JSON null if `object` lacks it or is not an object.
const Json& Member(const Json& object, std::string_view key);

template <typename T>
T MemberOr(const Json& object, std::string_view key, T fallback) {
  const Json& value = Member(object, key);
  return value.is_null() ? std::move(fallback) : value.get<T>();
}

// Runs `read`, and turns a JSON exception into a status whose message names `what`.
template <typename Read>
auto WithJsonErrors(std::string_view what, const Read& read) -> decltype(read()) {
  try {
    return read();
  } catch (const Json::exception& error) {
    return Failure(Reason::kModelInvalid, "cannot read ", what, ": ", error.what());
  }
}

}  // namespace drover
