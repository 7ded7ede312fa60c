#pragma once

#include <string>
#include <string_view>

namespace drover {

// The client's `x-request-id`, made printable and cut to 128 bytes, or a new id if it gave none.
std::string RequestId(std::string_view given);

}  // namespace drover
