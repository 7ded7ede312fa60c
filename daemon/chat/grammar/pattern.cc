// Compiles regular expressions to GBNF. Lookarounds, back-references and inner anchors are not
// supported.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "daemon/chat/grammar/refusal.h"
#include "daemon/chat/grammar/scalars.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

using Ranges = std::vector<std::pair<uint32_t, uint32_t>>;

constexpr uint32_t kLastChar = 0x10FFFF;

Ranges Complement(Ranges ranges, uint32_t last = kLastChar) {
  std::ranges::sort(ranges);
  Ranges rest;
  uint32_t next = 0;
  for (const auto& [from, to] : ranges) {
    if (from > next && next <= last) rest.emplace_back(next, std::min(from - 1, last));
    next = std::max(next, to + 1);
  }
  if (next <= last) rest.emplace_back(next, last);
  return rest;
}

class PatternParser {
 public:
  PatternParser(Grammar& grammar, std::string_view regex, const Spelling& spelling)
      : grammar_(grammar), regex_(regex), rest_(regex), spelling_(spelling) {}

  std::string Alternatives(int depth) {
    if (depth > 50) Bad("groups nested more than 50 deep");
    std::vector<std::string> choices;
    do {
      choices.push_back(Sequence(depth));
    } while (Take("|"));
    if (depth == 0 ? !rest_.empty() : !Take(")")) Bad("an unmatched bracket");
    return grammar_.AnyOf(choices);
  }

 private:
  [[noreturn]] void Bad(std::string_view what) const {
    Refuse("the \"pattern\" ", Quoted(regex_), ", which has ", what);
  }
  bool Take(std::string_view text) { return absl::ConsumePrefix(&rest_, text); }

  uint32_t TakeChar() {
    if (rest_.empty()) Bad("an early end");
    const Utf8Char next = FirstChar(rest_);
    rest_.remove_prefix(next.size);
    return next.code;
  }

  std::string Sequence(int depth) {
    // What may stand around the match, at an end that has no anchor.
    const std::string around = depth == 0 && spelling_.wide
                                   ? StringGrammar(grammar_, OrderedJson::object(), spelling_)
                                   : std::string(Grammar::kNothing);
    std::string all = depth == 0 && Take("^") ? std::string(Grammar::kNothing) : around;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      if (depth == 0 && (rest_ == "$" || rest_.starts_with("$|")) && Take("$")) return all;
      absl::StrAppend(&all, " ", Repeated(Atom(depth)));
    }
    return absl::StrCat(all, " ", around);
  }

  std::string Repeated(std::string atom) {
    uint64_t least = rest_.starts_with('+') ? 1 : 0;
    uint64_t most = rest_.starts_with('?') ? 1 : kUnbounded;
    if (Take("{")) {
      const std::string_view counts = rest_.substr(0, rest_.find('}'));
      const std::string_view last = counts.substr(counts.find(',') + 1);
      if (counts == rest_ || !absl::SimpleAtoi(counts.substr(0, counts.find(',')), &least) ||
          (!last.empty() && !absl::SimpleAtoi(last, &most)) || most < least) {
        Bad("a bad count in braces");
      }
      rest_.remove_prefix(counts.size() + 1);
    } else if (!Take("*") && !Take("+") && !Take("?")) {
      return atom;
    }
    Take("?");  // A lazy repeat matches the same texts.
    return grammar_.Repeat(atom, least, most);
  }

  bool TakeGroupName() {
    if (rest_.starts_with("?<=") || rest_.starts_with("?<!") || (!Take("?<") && !Take("?P<")))
      return false;
    while (!Take(">")) TakeChar();
    return true;
  }

  std::string Atom(int depth) {
    if (Take("(")) {
      if (!Take("?:") && !TakeGroupName() && rest_.starts_with('?')) Bad("a lookaround or a flag");
      return Alternatives(depth + 1);
    }
    // A wide grammar may allow too much, so it can leave an inner anchor to the validator.
    if (spelling_.wide && (Take("^") || Take("$") || Take("\\A") || Take("\\z")))
      return std::string(Grammar::kNothing);
    if (absl::StrContains("^$*+?{", rest_[0]))
      Bad("an anchor or a repeat in a place that is not supported");
    const Ranges ranges = Take("[")   ? Class()
                          : Take(".") ? Complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})
                                      : Single();
    return Spell(ranges);
  }

  Ranges Class() {
    const bool negated = Take("^");
    Ranges all;
    while (!Take("]")) {
      if (rest_.starts_with("[:")) Bad("a POSIX class");
      // Regex engines disagree on these classes outside ASCII, so a usual negation is only ASCII.
      if (negated && !spelling_.wide &&
          (rest_.starts_with("\\w") || rest_.starts_with("\\d") || rest_.starts_with("\\s")))
        all.emplace_back(127, kLastChar);
      Ranges one = Single();
      if (one.size() == 1 && one[0].first == one[0].second && !rest_.starts_with("-]") &&
          Take("-")) {
        one[0].second = Single()[0].first;
        if (one[0].second < one[0].first) Bad("a range that runs backward");
      }
      all.insert(all.end(), one.begin(), one.end());
    }
    return negated ? Complement(all) : all;
  }

  Ranges Single() {
    static const std::map<uint32_t, Ranges> classes = {
        {'d', {{'0', '9'}}},
        {'w', {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}},
        {'s', {{'\t', '\r'}, {' ', ' '}}},
        {'n', {{'\n', '\n'}}},
        {'r', {{'\r', '\r'}}},
        {'t', {{'\t', '\t'}}}};
    const bool escaped = Take("\\");
    uint32_t code = TakeChar();
    if (!escaped || code > 127 || !absl::ascii_isalnum(code)) return {{code, code}};
    if (classes.contains(code)) return classes.at(code);
    if (code == 'D' || code == 'W' || code == 'S')
      return Complement(classes.at(code + ('a' - 'A')), spelling_.wide ? kLastChar : 126);
    const size_t digits = code == 'x' ? 2 : code == 'u' ? 4 : 0;
    if (rest_.size() < digits || !absl::SimpleHexAtoi(rest_.substr(0, digits), &code))
      Bad("an escape that is not supported");
    rest_.remove_prefix(digits);
    return {{code, code}};
  }

  std::string Spell(const Ranges& ranges) {
    const auto has = [&](char c) {
      const auto code = static_cast<uint32_t>(static_cast<unsigned char>(c));
      return std::ranges::any_of(
          ranges, [&](const auto& r) { return r.first <= code && code <= r.second; });
    };
    // Such a pattern could run on past the end of the string.
    if (!spelling_.closer.empty() && has(spelling_.closer[0])) Bad("the start of a marker");
    const char quote = spelling_.quote;
    Ranges unwanted = Complement(ranges);
    unwanted.emplace_back(0, quote != 0 ? 31 : 0);
    for (const char c : quote != 0 ? std::string{quote, '\\'} : spelling_.banned)
      unwanted.emplace_back(c, c);
    unwanted.emplace_back(0xD800, 0xDFFF);
    std::string plain;
    for (const auto& [from, to] : Complement(unwanted))
      absl::StrAppendFormat(&plain, "\\U%08X-\\U%08X", from, to);
    std::vector<std::string> choices;
    if (!plain.empty()) choices.push_back("[" + plain + "]");
    for (const char c : quote != 0 ? std::string{quote, '\\', '\n', '\r', '\t'} : "") {
      if (!has(c)) continue;
      const std::string quoted = OrderedJson(std::string(1, c)).dump();
      choices.push_back(Grammar::Literal(c == '\'' ? "\\'" : quoted.substr(1, 2)));
    }
    if (quote != 0 && spelling_.wide && has('\x01') && has('\x1F'))
      choices.emplace_back(R"("\\u00" [01] [0-9a-fA-F])");
    if (choices.empty()) Bad("a character that cannot be written here");
    return grammar_.AnyOf(choices);
  }

  Grammar& grammar_;
  std::string_view regex_;
  std::string_view rest_;
  const Spelling& spelling_;
};

}  // namespace

std::string PatternGrammar(Grammar& grammar, std::string_view regex, const Spelling& spelling) {
  return PatternParser(grammar, regex, spelling).Alternatives(0);
}

}  // namespace drover
