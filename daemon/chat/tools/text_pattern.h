// The patterns in a v1::ReplyFormat: literal text with placeholders, such as "<function={name}>".
// MatchPattern() accepts every text that PatternExpression() allows, so whatever the grammar lets a
// model write can be parsed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/chat/grammar/grammar.h"

namespace drover {

inline constexpr std::string_view kName = "{name}";
inline constexpr std::string_view kId = "{id}";
inline constexpr std::string_view kHeader = "{header}";
inline constexpr std::string_view kArguments = "{arguments}";
inline constexpr std::string_view kKey = "{key}";
inline constexpr std::string_view kValue = "{value}";

// The size of the tag that `text` starts with, such as "<|end|>" or "[TOOL_CALLS]", or 0.
size_t TagSize(std::string_view text);
// The whole tags in `text`, which they point into.
std::vector<std::string_view> TagsIn(std::string_view text);

// The text before the pattern's first placeholder.
std::string_view LiteralStart(std::string_view pattern);
// The pattern with nothing for {header}.
std::string WithoutPlaceholders(std::string_view pattern);

struct PatternMatch {
  enum Result { kNo, kYes, kMore };  // kMore: it depends on text that has not come yet.

  Result result = kNo;
  size_t size = 0;
  std::string_view word;  // The text of the first {name} or {key}.
};

// Matches the start of `text`. White space may be added or left out, except inside a word or after
// "<". White space at the pattern's end is not matched. With `last`, no more text will come.
PatternMatch MatchPattern(std::string_view pattern, std::string_view text, bool last,
                          std::string_view header_tags);

// The pattern as a GBNF expression, with `name` for {name}. It has no {key}, {value} or
// {arguments}.
std::string PatternExpression(Grammar& grammar, std::string_view pattern, std::string_view name,
                              std::string_view header_tags);

}  // namespace drover
