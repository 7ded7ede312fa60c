#include "worker/llama/base/word_piece.h"

#include <utf8proc.h>
#include <algorithm>
#include <array>
#include "absl/strings/ascii.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

// A longer word becomes [UNK], as in the tokenizer that these models were trained with.
constexpr size_t kMaxWordLength = 100;

utf8proc_category_t CategoryOf(char32_t code) {
  return utf8proc_category(static_cast<int32_t>(code));
}

bool IsBlank(char32_t code) {
  const utf8proc_category_t category = CategoryOf(code);
  return code == '\t' || code == '\n' || code == '\r' ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool IsNoise(char32_t code) {
  return code == 0xFFFD || (CategoryOf(code) >= UTF8PROC_CATEGORY_CC && !IsBlank(code));
}

// Punctuation and ideographs are words of their own.
bool StandsAlone(char32_t code) {
  if (code < 128) return absl::ascii_ispunct(code);
  constexpr auto kIdeographs = std::to_array<std::pair<char32_t, char32_t>>({{0x3400, 0x4DBF},
                                                                             {0x4E00, 0x9FFF},
                                                                             {0xF900, 0xFAFF},
                                                                             {0x20000, 0x2A6DF},
                                                                             {0x2A700, 0x2B81F},
                                                                             {0x2B920, 0x2CEAF},
                                                                             {0x2F800, 0x2FA1F}});
  const utf8proc_category_t category = CategoryOf(code);
  return (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO) ||
         std::ranges::any_of(kIdeographs, [&](const auto& range) {
           return code >= range.first && code <= range.second;
         });
}

}  // namespace

WordPiece::WordPiece(const llama_vocab* vocab, bool lower_case, bool strip_accents)
    : lower_case_(lower_case), strip_accents_(strip_accents) {
  for (llama_token id = 0; id < llama_vocab_n_tokens(vocab); ++id) {
    const std::string_view text = llama_vocab_get_text(vocab, id);
    if (text == "[UNK]") unknown_ = id;
    if (text == "[UNK]" || llama_vocab_is_control(vocab, id)) {
      controls_.emplace_back(text, id);
    } else {
      pieces_.emplace(text, id);
      longest_ = std::max(longest_, text.size());
    }
  }
}

std::u32string WordPiece::Normalized(std::string_view text) const {
  std::u32string out;
  while (!text.empty()) {
    const Utf8Char next = FirstChar(text);
    text.remove_prefix(next.size);
    if (next.kind != Utf8Char::kValid || IsNoise(next.code)) continue;
    std::array<int32_t, 8> parts = {static_cast<int32_t>(next.code)};
    const ssize_t count = strip_accents_
                              ? utf8proc_decompose_char(parts[0], parts.data(), parts.size(),
                                                        UTF8PROC_DECOMPOSE, nullptr)
                              : 1;
    for (ssize_t i = 0; i < std::min(count, std::ssize(parts)); ++i) {
      if (strip_accents_ && utf8proc_category(parts[i]) == UTF8PROC_CATEGORY_MN) continue;
      out.push_back(lower_case_ ? utf8proc_tolower(parts[i]) : parts[i]);
    }
  }
  return out;
}

void WordPiece::AddWord(std::u32string_view word, std::vector<llama_token>& ids) const {
  if (word.size() > kMaxWordLength) return ids.push_back(unknown_);
  if (word.empty()) return;
  std::string bytes = "▁";
  for (const char32_t code : word) AppendUtf8(code, bytes);
  const size_t before = ids.size();
  for (std::string_view rest = bytes; !rest.empty();) {
    // The word-start mark (3 bytes) is not a piece by itself.
    const size_t least = ids.size() == before ? 4 : 1;
    size_t size = std::min(rest.size(), longest_);
    const auto cuts_character = [&] { return size < rest.size() && (rest[size] & 0xC0) == 0x80; };
    while (size >= least && (cuts_character() || !pieces_.contains(rest.substr(0, size)))) --size;
    if (size < least) {
      ids.resize(before);
      return ids.push_back(unknown_);
    }
    ids.push_back(pieces_.at(rest.substr(0, size)));
    rest.remove_prefix(size);
  }
}

void WordPiece::AddText(std::string_view text, std::vector<llama_token>& ids) const {
  const std::u32string normalized = Normalized(text);
  const std::u32string_view codes = normalized;
  size_t begin = 0;
  for (size_t at = 0; at < codes.size(); ++at) {
    const bool alone = StandsAlone(codes[at]);
    if (!alone && !IsBlank(codes[at])) continue;
    AddWord(codes.substr(begin, at - begin), ids);
    if (alone) AddWord(codes.substr(at, 1), ids);
    begin = at + 1;
  }
  AddWord(codes.substr(begin), ids);
}

std::vector<llama_token> WordPiece::Encode(std::string_view text, bool parse_special) const {
  std::vector<llama_token> ids;
  size_t begin = 0;
  for (size_t at = 0; parse_special && at < text.size(); ++at) {
    const auto control = std::ranges::find_if(
        controls_, [&](const auto& one) { return text.substr(at).starts_with(one.first); });
    if (at < begin || control == controls_.end()) continue;
    AddText(text.substr(begin, at - begin), ids);
    ids.push_back(control->second);
    begin = at + control->first.size();
  }
  AddText(text.substr(begin), ids);
  return ids;
}

}  // namespace drover
