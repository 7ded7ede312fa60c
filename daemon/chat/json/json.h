// JSON from a request or from a model. Keys keep their order, because the order affects the prompt.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace drover {

using OrderedJson = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonDepth = 64;
inline constexpr size_t kMaxJsonMembers = 4096;

// Fails with INVALID_ARGUMENT. `what` names the text in the message.
absl::StatusOr<OrderedJson> ParseJson(std::string_view text, std::string_view what);

// Like ParseJson(), but requires an object. Blank text gives an empty object.
absl::StatusOr<OrderedJson> ParseObject(std::string_view text, std::string_view what);

// A member, or null if `object` lacks it or is no object.
const OrderedJson& Field(const OrderedJson& object, std::string_view key);

// Compact JSON text. Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const OrderedJson& json);

}  // namespace drover
