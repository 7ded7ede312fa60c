#include "lib/text/utf8.h"

#include <algorithm>

namespace drover {

Utf8Char FirstChar(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {Utf8Char::kValid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {Utf8Char::kInvalid, 1, 0xFFFD};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; ++i) {
    if (i == text.size()) return {Utf8Char::kIncomplete, i, 0xFFFD};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {Utf8Char::kInvalid, i, 0xFFFD};
    code = code << 6 | (byte & 0x3FU);
    low = 0x80;
    high = 0xBF;
  }
  return {Utf8Char::kValid, size, code};
}

size_t CountChars(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

void AppendUtf8(char32_t code, std::string& out) {
  if (code < 0x80) {
    out += static_cast<char>(code);
  } else if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
    out += kReplacementCharacter;
  } else {
    const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    out += static_cast<char>(0xFF80U >> tail | code >> (6 * tail));
    for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  }
}

std::string ToValidUtf8(std::string_view bytes) {
  std::string out;
  while (!bytes.empty()) {
    const Utf8Char next = FirstChar(bytes);
    out += next.kind == Utf8Char::kValid ? bytes.substr(0, next.size) : kReplacementCharacter;
    bytes.remove_prefix(next.size);
  }
  return out;
}

}  // namespace drover
