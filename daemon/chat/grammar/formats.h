#pragma once

#include <string>

#include "daemon/chat/json/json.h"

namespace drover {

// The regular expressions for a string's `format`.
struct FormatPatterns {
  std::string usual;  // Matches only valid values, including all the common ones.
  std::string wide;   // Matches every valid value. It is anchored at both ends.
};

// Null if the schema has no format, or one that is unknown, which does not constrain.
const FormatPatterns* FormatOf(const OrderedJson& schema);

}  // namespace drover
