// Reading and writing UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace drover {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

struct Utf8Char {
  enum Kind { kValid, kInvalid, kIncomplete };
  Kind kind;
  size_t size;  // Bytes to skip: at least 1. For a broken character, its longest valid start.
  char32_t code;
};

// The first character of `text`, which must not be empty.
Utf8Char FirstChar(std::string_view text);

// The number of characters in valid UTF-8.
size_t CountChars(std::string_view text);

void AppendUtf8(char32_t code, std::string& out);

// Returns `bytes` with each invalid sequence replaced by U+FFFD.
std::string ToValidUtf8(std::string_view bytes);

}  // namespace drover
