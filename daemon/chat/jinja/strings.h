// Python's string operations, on Text. Each result preserves which bytes came from the request.
#pragma once

#include <functional>
#include <string_view>

#include "daemon/chat/jinja/value.h"

namespace drover::jinja {

bool IsSpace(char32_t code);
bool IsLetter(char32_t code);
bool IsPrintable(char32_t code);
char32_t ToUpper(char32_t code);
char32_t ToLower(char32_t code);

size_t CountChars(std::string_view bytes);
Items Chars(const Text& text);

// Replaces each character by what `write` appends for it.
Text MapChars(const Text& text, const std::function<void(char32_t, std::string&)>& write);

Text Upper(const Text& text);
Text Lower(const Text& text);
// Upper-cases the first character, and each one that follows a character for which `starts_word` is
// true. Lower-cases the rest.
Text Capitalize(const Text& text, const std::function<bool(char32_t)>& starts_word);

// The byte position of `needle` from `from` on, or npos. Linear in the worst case.
size_t Find(std::string_view text, std::string_view needle, size_t from = 0);

// `chars` is a string, or none or undefined for white space. So is `separator`.
Text Strip(const Text& text, const Value& chars, bool left, bool right);
Items Split(const Text& text, const Value& separator, int64_t limit, bool from_right);
Items SplitLines(const Text& text, bool keep_ends);
Text Replace(const Text& text, const Text& from, const Text& to, int64_t limit);
Text Join(const Items& parts, const Text& separator);

// Pads to `width` characters; `align` is '<', '>' or '^'.
Text Pad(const Text& text, int64_t width, char align, const Text& fill);

}  // namespace drover::jinja
