// Values as text: Python's str(), repr() and json.dumps().
#pragma once

#include <optional>

#include "daemon/chat/jinja/value.h"

namespace drover::jinja {

Text Str(const Value& value);
Text Repr(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

Text ToJson(const Value& value, const JsonStyle& style);

}  // namespace drover::jinja
