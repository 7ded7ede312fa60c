#include "worker/llama/base/unigram.h"

#include <utf8proc.h>

#include <algorithm>

#include "lib/text/utf8.h"

namespace drover {
namespace {

constexpr std::string_view kWordStart = "▁";

// Unicode's White_Space property.
bool IsWhiteSpace(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::string_view WithoutTrailingWhiteSpace(std::string_view text) {
  size_t end = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = FirstChar(text.substr(at));
    at += next.size;
    if (!IsWhiteSpace(next.code)) end = at;
  }
  return text.substr(0, end);
}

}  // namespace

Unigram::Unigram(const llama_vocab* vocab, CharsMap chars_map, std::string_view kind)
    : chars_map_(std::move(chars_map)),
      splits_at_any_space_(kind == tokenizer_kind::kUnigramSplit),
      trims_end_(kind != tokenizer_kind::kUnigramCollapse) {
  constexpr double kUnknownPenalty = 10;
  pieces_.reserve(llama_vocab_n_tokens(vocab));
  for (llama_token id = 0; id < llama_vocab_n_tokens(vocab); ++id) {
    const llama_token_attr attributes = llama_vocab_get_attr(vocab, id);
    const std::string_view text = llama_vocab_get_text(vocab, id);
    const float score = llama_vocab_get_score(vocab, id);
    unknown_score_ = std::min(unknown_score_, score - kUnknownPenalty);
    if ((attributes & LLAMA_TOKEN_ATTR_UNKNOWN) != 0) unknown_ = id;
    if ((attributes & LLAMA_TOKEN_ATTR_NORMAL) == 0 || llama_vocab_is_control(vocab, id) ||
        text.size() > kMaxPieceBytes)
      continue;
    pieces_.emplace(text, Piece{id, score});
    longest_ = std::max(longest_, text.size());
  }
}

// The Viterbi algorithm. Of two cuts with the same score, the one with the longer last piece wins.
void Unigram::AddWord(std::string_view word, std::vector<llama_token>& ids) const {
  struct Cut {
    double score = 0;
    llama_token last = 0;
    uint32_t last_size = 0;  // 0 until a cut ends here.
  };
  std::vector<Cut> best(word.size() + 1);  // For each prefix of the word.
  for (size_t at = 0; at < word.size();) {
    const auto offer = [&](size_t size, llama_token id, double score) {
      const Cut cut{best[at].score + score, id, static_cast<uint32_t>(size)};
      if (Cut& old = best[at + size]; old.last_size == 0 || cut.score > old.score) old = cut;
    };
    const std::string_view rest = word.substr(at);
    const size_t first = FirstChar(rest).size;
    if (!pieces_.contains(rest.substr(0, first))) offer(first, unknown_, unknown_score_);
    for (size_t size = first; size <= longest_; size += FirstChar(rest.substr(size)).size) {
      if (const auto found = pieces_.find(rest.substr(0, size)); found != pieces_.end())
        offer(size, found->second.id, found->second.score);
      if (size == rest.size()) break;
    }
    at += first;
  }
  const ptrdiff_t before = std::ssize(ids);
  for (size_t end = word.size(); end > 0; end -= best[end].last_size) {
    // A run of unknown characters is one token.
    if (best[end].last != unknown_ || std::ssize(ids) == before || ids.back() != unknown_)
      ids.push_back(best[end].last);
  }
  std::reverse(ids.begin() + before, ids.end());
}

void Unigram::Encode(std::string_view text, std::vector<llama_token>& ids) const {
  const std::string normalized = chars_map_.Apply(text);
  std::string_view rest = trims_end_ ? WithoutTrailingWhiteSpace(normalized) : normalized;
  if (rest.empty()) return;
  std::string word(kWordStart);
  while (!rest.empty()) {
    const Utf8Char next = FirstChar(rest);
    const std::string_view character = rest.substr(0, next.size);
    rest.remove_prefix(next.size);
    if (next.code != ' ' && character != kWordStart &&
        !(splits_at_any_space_ && IsWhiteSpace(next.code))) {
      word.append(character);
    } else if (word != kWordStart) {
      AddWord(word, ids);
      word = kWordStart;
    }
  }
  AddWord(word, ids);
}

}  // namespace drover
