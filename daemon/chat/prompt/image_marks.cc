#include "daemon/chat/prompt/image_marks.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace drover {
namespace {

constexpr std::string_view kImageMarkStart = "<image ";

size_t FindTrusted(const jinja::Text& text, std::string_view wanted, size_t from) {
  size_t at = text.bytes().find(wanted, from);
  while (at != std::string::npos && text.AnyUntrusted(at, at + wanted.size()))
    at = text.bytes().find(wanted, at + 1);
  return at;
}

}  // namespace

jinja::Text ImageMark(int image) { return jinja::Text(absl::StrCat(kImageMarkStart, image, ">")); }

std::vector<TextOrImage> SplitAtImages(const jinja::Text& text) {
  std::vector<TextOrImage> parts;
  size_t begin = 0;
  for (size_t at = 0; (at = FindTrusted(text, kImageMarkStart, at)) != std::string::npos; ++at) {
    const std::string_view rest =
        std::string_view(text.bytes()).substr(at + kImageMarkStart.size(), 4);
    const size_t digits = rest.find('>');
    const size_t end = at + kImageMarkStart.size() + digits + 1;
    int image = 0;
    if (digits == std::string_view::npos || text.AnyUntrusted(at, end) ||
        !absl::SimpleAtoi(rest.substr(0, digits), &image) || image < 0)
      continue;
    if (at > begin) parts.push_back({text.Slice(begin, at)});
    parts.push_back({.image = image});
    begin = end;
  }
  if (begin < text.size()) parts.push_back({text.Slice(begin, text.size())});
  return parts;
}

std::optional<jinja::Text> WithImageMarks(const jinja::Text& text, std::string_view placeholder,
                                          std::span<const int> images) {
  jinja::Text marked;
  size_t begin = 0;
  for (const int image : images) {
    const size_t at = FindTrusted(text, placeholder, begin);
    if (at == std::string::npos) return std::nullopt;
    marked.Append(text, begin, at);
    marked.Append(ImageMark(image));
    begin = at + placeholder.size();
  }
  if (FindTrusted(text, placeholder, begin) != std::string::npos) return std::nullopt;
  marked.Append(text, begin, text.size());
  return marked;
}

}  // namespace drover
