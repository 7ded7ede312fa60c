// Failures in OpenAI's shape.
#pragma once

#include <string_view>
#include "absl/status/status.h"
#include "daemon/chat/json/json.h"
#include "daemon/frontend/http/exchange.h"

namespace drover {

// Text that is not UTF-8 gets U+FFFD.
std::string Dump(const OrderedJson& json);

// A 429 or a 503 gets a Retry-After.
HttpResponse ErrorResponse(int status, std::string_view code, std::string_view message);
HttpResponse ErrorResponse(const absl::Status& failure);

}  // namespace drover
