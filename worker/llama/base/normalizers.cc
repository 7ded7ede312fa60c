#include "worker/llama/base/normalizers.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

constexpr size_t kMaxReplacementBytes = 64;

void AppendNfc(std::string_view text, std::string& out) {
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &mapped, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  out.append(size < 0 ? text : std::string_view(reinterpret_cast<const char*>(mapped), size));
}

}  // namespace

std::string ToNfc(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return std::string(text);
  // utf8proc sorts a run of combining marks in quadratic time, so long runs are cut.
  constexpr int kMaxMarks = 64;
  std::string out;
  size_t begin = 0;
  int marks = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = FirstChar(text.substr(at));
    const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(next.code));
    marks = category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME ? marks + 1 : 0;
    if (marks > kMaxMarks) {
      AppendNfc(text.substr(begin, at - begin), out);
      begin = at;
      marks = 1;
    }
    at += next.size;
  }
  AppendNfc(text.substr(begin), out);
  return out;
}

std::optional<CharsMap> CharsMap::Parse(std::string_view bytes) {
  uint32_t trie_bytes = 0;
  if (bytes.size() < sizeof trie_bytes) return std::nullopt;
  std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
  bytes.remove_prefix(sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0 || trie_bytes >= bytes.size())
    return std::nullopt;
  CharsMap map;
  map.trie_.resize(trie_bytes / sizeof(uint32_t));
  std::memcpy(map.trie_.data(), bytes.data(), trie_bytes);
  map.replacements_ = bytes.substr(trie_bytes);
  return map;
}

std::optional<std::string_view> CharsMap::Find(std::string_view text) const {
  // A unit has its label in bits 0 to 7, and bit 8 if a key ends there. Bits 10 and up are the
  // offset of its children, which bit 9 multiplies by 256. A unit with bit 31 holds a value.
  constexpr uint32_t kIsValue = 1U << 31;
  const auto unit_at = [&](size_t index) { return index < trie_.size() ? trie_[index] : kIsValue; };
  const auto children = [](uint32_t unit) { return unit >> 10 << ((unit & 0x200) != 0 ? 8 : 0); };
  size_t index = children(unit_at(0));
  for (const uint8_t byte : text) {
    index ^= byte;
    const uint32_t unit = unit_at(index);
    if (byte == 0 || (unit & (kIsValue | 0xFF)) != byte) break;
    index ^= children(unit);
    if ((unit & 0x100) == 0) continue;
    const size_t offset = unit_at(index) & ~kIsValue;
    if (offset >= replacements_.size()) break;
    const auto rest = std::string_view(replacements_).substr(offset, kMaxReplacementBytes);
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

void CharsMap::AddGrapheme(std::string_view grapheme, std::string& out) const {
  // `tokenizers` looks up a longer grapheme one character at a time.
  constexpr size_t kMaxWholeBytes = 5;
  if (const auto whole = grapheme.size() <= kMaxWholeBytes ? Find(grapheme) : std::nullopt) {
    out.append(*whole);
    return;
  }
  while (!grapheme.empty()) {
    const std::string_view character = grapheme.substr(0, FirstChar(grapheme).size);
    out.append(Find(character).value_or(character));
    grapheme.remove_prefix(character.size());
  }
}

std::string CharsMap::Apply(std::string_view text) const {
  std::string out;
  size_t begin = 0;
  int32_t previous = 0;
  int32_t state = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = FirstChar(text.substr(at));
    const auto code = static_cast<int32_t>(next.code);
    if (at > 0 && utf8proc_grapheme_break_stateful(previous, code, &state)) {
      AddGrapheme(text.substr(begin, at - begin), out);
      begin = at;
    }
    previous = code;
    at += next.size;
  }
  AddGrapheme(text.substr(begin), out);
  return out;
}

}  // namespace drover
