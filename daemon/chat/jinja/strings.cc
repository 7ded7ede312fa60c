#include "daemon/chat/jinja/strings.h"

#include <algorithm>
#include <clocale>
#include <cstring>
#include <cwctype>

#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/error.h"
#include "lib/text/utf8.h"

namespace drover::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

locale_t UnicodeLocale() {
  static locale_t locale = [] {
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return unicode != nullptr ? unicode : newlocale(LC_CTYPE_MASK, "C", nullptr);
  }();
  return locale;
}

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

// Moves over characters from `from` toward `to` while `skip` holds, and returns where it stopped.
size_t SkipWhile(std::string_view bytes, size_t from, size_t to,
                 const std::function<bool(char32_t)>& skip) {
  while (from != to) {
    Budget::Step();
    size_t start = from < to ? from : from - 1;
    while (from > to && start > to && IsContinuation(bytes[start])) --start;
    const Utf8Char next = FirstChar(bytes.substr(start));
    if (!skip(next.code)) break;
    from = from < to ? std::min(to, start + next.size) : start;
  }
  return from;
}

Items SplitAtSpace(const Text& text, int64_t limit, bool from_right) {
  Items parts;
  size_t position = from_right ? text.size() : 0;
  const size_t last = from_right ? 0 : text.size();
  while ((position = SkipWhile(text.bytes(), position, last, IsSpace)) != last) {
    const size_t stop =
        limit-- == 0 ? last : SkipWhile(text.bytes(), position, last, std::not_fn(IsSpace));
    parts.emplace_back(text.Slice(std::min(position, stop), std::max(position, stop)));
    position = stop;
  }
  if (from_right) std::ranges::reverse(parts);
  return parts;
}

}  // namespace

bool IsSpace(char32_t c) {
  return (c >= 9 && c <= 13) || (c >= 28 && c <= 32) || c == 0x85 || c == 0xA0 || c == 0x1680 ||
         (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F || c == 0x205F ||
         c == 0x3000;
}

bool IsLetter(char32_t code) { return iswalpha_l(code, UnicodeLocale()) != 0; }

bool IsPrintable(char32_t c) {
  const bool format = c == 0xAD || (c >= 0x200B && c <= 0x200F) || (c >= 0x202A && c <= 0x202E) ||
                      (c >= 0x2060 && c <= 0x206F) || c == 0xFEFF;
  return c == ' ' || (!IsSpace(c) && !format && iswprint_l(c, UnicodeLocale()) != 0);
}

char32_t ToUpper(char32_t code) { return towupper_l(code, UnicodeLocale()); }
char32_t ToLower(char32_t code) { return towlower_l(code, UnicodeLocale()); }

size_t CountChars(std::string_view bytes) {
  Budget::Scan(bytes.size());
  return bytes.size() - std::ranges::count_if(bytes, IsContinuation);
}

Items Chars(const Text& text) {
  Items chars;
  for (size_t at = 0; at < text.size();) {
    const size_t size = FirstChar(std::string_view(text.bytes()).substr(at)).size;
    chars.emplace_back(text.Slice(at, at + size));
    at += size;
  }
  return chars;
}

Text MapChars(const Text& text, const std::function<void(char32_t, std::string&)>& write) {
  Text out;
  std::string piece;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = FirstChar(std::string_view(text.bytes()).substr(at));
    piece.clear();
    write(next.code, piece);
    out.Append(piece, text.AnyUntrusted(at, at + next.size));
    at += next.size;
  }
  return out;
}

Text Upper(const Text& text) {
  return MapChars(text, [](char32_t code, std::string& out) {
    if (code == U'ß') {
      out += "SS";
    } else {
      AppendUtf8(ToUpper(code), out);
    }
  });
}

Text Lower(const Text& text) {
  return MapChars(text, [](char32_t code, std::string& out) { AppendUtf8(ToLower(code), out); });
}

Text Capitalize(const Text& text, const std::function<bool(char32_t)>& starts_word) {
  bool capital = true;
  return MapChars(text, [&](char32_t code, std::string& out) {
    AppendUtf8(capital ? ToUpper(code) : ToLower(code), out);
    capital = starts_word(code);
  });
}

size_t Find(std::string_view text, std::string_view needle, size_t from) {
  if (from > text.size()) return kNowhere;
  const auto* found = static_cast<const char*>(
      memmem(text.data() + from, text.size() - from, needle.data(), needle.size()));
  const size_t position = found == nullptr ? kNowhere : found - text.data();
  Budget::Scan(std::min(position, text.size()) - from + needle.size());
  return position;
}

Text Strip(const Text& text, const Value& chars, bool left, bool right) {
  const auto stripped = [&](char32_t code) {
    if (chars.is_undefined() || chars.is_none()) return IsSpace(code);
    std::string bytes;
    AppendUtf8(code, bytes);
    return Find(chars.bytes(), bytes) != kNowhere;
  };
  const size_t begin = left ? SkipWhile(text.bytes(), 0, text.size(), stripped) : 0;
  return text.Slice(begin,
                    right ? SkipWhile(text.bytes(), text.size(), begin, stripped) : text.size());
}

Items Split(const Text& text, const Value& separator, int64_t limit, bool from_right) {
  if (separator.is_undefined() || separator.is_none()) return SplitAtSpace(text, limit, from_right);
  std::string bytes = text.bytes();
  std::string needle = separator.bytes();
  if (needle.empty()) Fail("the separator is empty");
  if (from_right) {
    std::ranges::reverse(bytes);
    std::ranges::reverse(needle);
  }
  Items parts;
  for (size_t begin = 0; begin <= bytes.size();) {
    const size_t end = std::min(limit-- == 0 ? kNowhere : Find(bytes, needle, begin), bytes.size());
    parts.emplace_back(from_right ? text.Slice(bytes.size() - end, bytes.size() - begin)
                                  : text.Slice(begin, end));
    begin = end + needle.size();
  }
  if (from_right) std::ranges::reverse(parts);
  return parts;
}

Items SplitLines(const Text& text, bool keep_ends) {
  const auto in_line = [](char32_t c) {
    return (c < 10 || c > 13) && (c < 28 || c > 30) && c != 0x85 && c != 0x2028 && c != 0x2029;
  };
  const std::string_view bytes = text.bytes();
  Items lines;
  for (size_t begin = 0; begin < bytes.size();) {
    const size_t end = SkipWhile(bytes, begin, bytes.size(), in_line);
    const std::string_view rest = bytes.substr(end);
    const size_t next = end + (rest.empty()               ? 0
                               : rest.starts_with("\r\n") ? 2
                                                          : FirstChar(rest).size);
    lines.emplace_back(text.Slice(begin, keep_ends ? next : end));
    begin = next;
  }
  return lines;
}

Text Replace(const Text& text, const Text& from, const Text& to, int64_t limit) {
  if (!from.empty()) return Join(Split(text, from, limit, false), to);
  Text out;
  for (const Value& character : Chars(text)) {
    if (limit != 0) {
      out.Append(to);
      --limit;
    }
    out.Append(character.text());
  }
  if (limit != 0) out.Append(to);
  return out;
}

Text Join(const Items& parts, const Text& separator) {
  Text out;
  for (const Value& part : parts) {
    Budget::Step();
    if (&part != parts.data()) out.Append(separator);
    out.Append(part.text());
  }
  return out;
}

Text Pad(const Text& text, int64_t width, char align, const Text& fill) {
  const auto size = static_cast<int64_t>(CountChars(text.bytes()));
  const int64_t missing = std::max(width, size) - size;
  const int64_t before = align == '<'   ? 0
                         : align == '>' ? missing
                                        : missing / 2 + (missing & width & 1);
  Text out;
  for (int64_t i = 0; i <= missing; ++i) {
    Budget::Step();
    out.Append(i == before ? text : fill);
  }
  return out;
}

}  // namespace drover::jinja
