#include "lib/text/display.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "lib/text/utf8.h"

namespace drover {

std::string Printable(std::string_view text, size_t max_bytes) {
  std::string out;
  while (!text.empty()) {
    if (out.size() >= max_bytes) return out + "...";
    const Utf8Char next = FirstChar(text);
    const std::string_view bytes = text.substr(0, next.size);
    const bool control = next.code < 0x20 || (next.code >= 0x7F && next.code < 0xA0);
    if (next.code == '\n') {
      out += "\\n";
    } else if (control || next.kind != Utf8Char::kValid) {
      for (const char byte : bytes) {
        absl::StrAppendFormat(&out, "\\x%02x", static_cast<unsigned char>(byte));
      }
    } else {
      out += bytes;
    }
    text.remove_prefix(next.size);
  }
  return out;
}

std::string Quoted(std::string_view text) { return absl::StrCat("\"", Printable(text, 300), "\""); }

std::string Unescaped(std::string_view typed) {
  return absl::StrReplaceAll(typed, {{"\\\\", "\\"}, {"\\n", "\n"}, {"\\t", "\t"}});
}

std::string FormatBytes(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return absl::StrFormat("%.2f GB", size / 1e9);
  if (size >= 1e6) return absl::StrFormat("%.1f MB", size / 1e6);
  if (size >= 1e3) return absl::StrFormat("%.1f kB", size / 1e3);
  return absl::StrCat(bytes, " B");
}

std::string FormatParameters(uint64_t count) {
  const double millions = static_cast<double>(count) / 1e6;
  return millions < 1000 ? absl::StrFormat("%.2fM", millions)
                         : absl::StrFormat("%.1fB", millions / 1000);
}

std::string HumanDuration(absl::Duration span) {
  const absl::Duration unit = span < absl::Seconds(1)    ? absl::Milliseconds(1)
                              : span < absl::Seconds(10) ? absl::Milliseconds(100)
                                                         : absl::Seconds(1);
  span = absl::Trunc(std::max(span, absl::ZeroDuration()), unit);
  return span == absl::ZeroDuration() ? "0s" : absl::FormatDuration(span);
}

}  // namespace drover
