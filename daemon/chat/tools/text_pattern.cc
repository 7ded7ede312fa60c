#include "daemon/chat/tools/text_pattern.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daemon/chat/tools/tool.h"

namespace drover {
namespace {

constexpr size_t kMaxTag = 64;
constexpr size_t kMaxSpace = 128;
constexpr size_t kMaxKey = 256;
constexpr int kMaxHeaderWords = 6;

std::string_view PlaceholderAt(std::string_view pattern) {
  for (const std::string_view placeholder : {kName, kId, kHeader, kArguments, kKey, kValue}) {
    if (pattern.starts_with(placeholder)) return placeholder;
  }
  return "";
}

bool IsHeaderChar(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; }

// A backtracking matcher. Every placeholder has a limited length, so its work is bounded.
class PatternMatcher {
 public:
  PatternMatcher(std::string_view text, bool last, std::string_view header_tags)
      : text_(text), last_(last), header_tags_(header_tags) {}

  PatternMatch From(std::string_view pattern, size_t at) const {
    for (char before = ' '; !(pattern = absl::StripTrailingAsciiWhitespace(pattern)).empty();) {
      if (absl::ascii_isspace(pattern[0])) before = ' ';
      pattern = absl::StripLeadingAsciiWhitespace(pattern);
      const std::string_view placeholder = PlaceholderAt(pattern);
      if (placeholder == kHeader) return Header(pattern.substr(kHeader.size()), at, 0);
      const bool in_word = absl::ascii_isalnum(before) && absl::ascii_isalnum(pattern[0]);
      if (!in_word && before != '<') at = Run(at, kMaxSpace, absl::ascii_isspace);
      if (!placeholder.empty()) return Word(placeholder, pattern.substr(placeholder.size()), at);
      if (at == text_.size()) return Short();
      if (text_[at++] != pattern[0]) return {};
      before = pattern[0];
      pattern.remove_prefix(1);
    }
    return {PatternMatch::kYes, at};
  }

 private:
  PatternMatch Short() const { return {last_ ? PatternMatch::kNo : PatternMatch::kMore}; }

  template <typename Test>
  size_t Run(size_t at, size_t most, const Test& test) const {
    const std::string_view next = text_.substr(at, most);
    return at + (std::ranges::find_if_not(next, test) - next.begin());
  }

  PatternMatch Word(std::string_view placeholder, std::string_view rest, size_t at) const {
    // A key in a tag ends where the tag goes on. One before "=" has no punctuation.
    const std::string ends =
        absl::StrCat("\r\n", rest.starts_with('=') ? "=<>\"()," : rest.substr(0, 1));
    size_t end = placeholder == kKey
                     ? Run(at, kMaxKey, [&](char c) { return !absl::StrContains(ends, c); })
                     : Run(at, kMaxToolName, IsToolNameChar);
    if (end == text_.size() && !last_) return Short();
    // Give back characters only where the pattern goes on with one of them, as in "{name}:{id}".
    for (const size_t longest = end; end > at; --end) {
      if (end < longest && !rest.starts_with(text_[end])) continue;
      PatternMatch match = From(rest, end);
      if (match.result == PatternMatch::kNo) continue;
      if (placeholder != kId)
        match.word = absl::StripTrailingAsciiWhitespace(text_.substr(at, end - at));
      return match;
    }
    return {};
  }

  // A header is a few words, each after a space or one of the header's tags.
  PatternMatch Header(std::string_view rest, size_t at, int words) const {
    const PatternMatch here = From(rest, at);
    if (here.result != PatternMatch::kNo || words == kMaxHeaderWords) return here;
    // The space before a header's first word may have been trimmed.
    if (const size_t end = Run(at, kMaxTag, IsHeaderChar); at == 0 && end > 0)
      return Header(rest, end, words + 1);
    std::vector<std::string_view> leads = TagsIn(header_tags_);
    leads.emplace_back(" ");
    for (const std::string_view lead : leads) {
      if (text_.substr(at).starts_with(lead))
        return Header(rest, Run(at + lead.size(), kMaxTag, IsHeaderChar), words + 1);
      if (lead.starts_with(text_.substr(at))) return Short();
    }
    return {};
  }

  std::string_view text_;
  bool last_;
  std::string_view header_tags_;
};

std::string HeaderExpression(Grammar& grammar, std::string_view header_tags) {
  std::vector<std::string> leads = {R"(" ")"};
  for (const std::string_view tag : TagsIn(header_tags)) leads.push_back(Grammar::Literal(tag));
  return grammar.Repeat(grammar.AnyOf(leads) + " [-a-zA-Z0-9_]{0,16}", 0, kMaxHeaderWords - 1);
}

}  // namespace

size_t TagSize(std::string_view text) {
  text = text.substr(0, kMaxTag);
  const bool square = text.starts_with('[');
  if (!square && !text.starts_with('<')) return 0;
  const size_t end = text.find(square ? ']' : '>');
  if (end == std::string_view::npos || end < 2) return 0;
  return std::ranges::all_of(text.substr(1, end - 1),
                             [&](char c) {
                               return square ? absl::ascii_isupper(c) || absl::StrContains("_/ ", c)
                                             : !absl::StrContains("<{\n", c);
                             })
             ? end + 1
             : 0;
}

std::vector<std::string_view> TagsIn(std::string_view text) {
  std::vector<std::string_view> tags;
  for (size_t size = 0; !text.empty(); text.remove_prefix(std::max<size_t>(size, 1))) {
    size = TagSize(text);
    if (size > 0) tags.push_back(text.substr(0, size));
  }
  return tags;
}

std::string_view LiteralStart(std::string_view pattern) {
  size_t size = 0;
  while (size < pattern.size() && PlaceholderAt(pattern.substr(size)).empty()) ++size;
  return pattern.substr(0, size);
}

std::string WithoutPlaceholders(std::string_view pattern) {
  return absl::StrReplaceAll(pattern, {{kHeader, ""}});
}

PatternMatch MatchPattern(std::string_view pattern, std::string_view text, bool last,
                          std::string_view header_tags) {
  return PatternMatcher(text, last, header_tags).From(pattern, 0);
}

std::string PatternExpression(Grammar& grammar, std::string_view pattern, std::string_view name,
                              std::string_view header_tags) {
  std::string all(Grammar::kNothing);
  std::string literal;
  const auto add = [&](std::string_view expression) {
    if (!literal.empty()) absl::StrAppend(&all, " ", Grammar::Literal(std::exchange(literal, {})));
    absl::StrAppend(&all, " ", expression);
  };
  for (size_t size = 0; !pattern.empty(); pattern.remove_prefix(size)) {
    const std::string_view placeholder = PlaceholderAt(pattern);
    const size_t space = pattern.size() - absl::StripLeadingAsciiWhitespace(pattern).size();
    size = std::max({placeholder.size(), space, TagSize(pattern), size_t{1}});
    const std::string_view piece = pattern.substr(0, size);
    const std::string_view rest = pattern.substr(size);
    if (placeholder == kName) {
      literal += name;
    } else if (!placeholder.empty()) {
      add(placeholder == kId ? "[-a-zA-Z0-9_]{1,32}" : HeaderExpression(grammar, header_tags));
    } else if (space > 0 && (rest.empty() || !absl::ascii_isalnum(rest[0]))) {
      add(grammar.AnyOf({std::string(Grammar::kSpace), Grammar::Literal(piece)}));
    } else {
      literal += piece;
      // Versions of one model differ in whether they put white space after a tag.
      if (TagSize(piece) > 0 && (rest.starts_with('<') || rest.starts_with('[')))
        add(Grammar::kSpace);
    }
  }
  add("");
  return all;
}

}  // namespace drover
