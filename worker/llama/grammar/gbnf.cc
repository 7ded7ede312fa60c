#include "worker/llama/grammar/gbnf.h"

#include <algorithm>
#include <stdexcept>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::gbnf {
namespace {

constexpr int kMaxNesting = 200;
constexpr int kMaxRepeats = 100'000;
// Repeats are expanded, so limit the edges and rules to this, plus two for each byte of the
// grammar.
constexpr size_t kSpareSize = 500'000;

bool IsNameChar(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; }

std::vector<CodeRange> Complement(std::vector<CodeRange> ranges) {
  std::ranges::sort(ranges);
  std::vector<CodeRange> rest;
  char32_t next = 0;
  for (const auto& [low, high] : ranges) {
    if (low > high) continue;
    if (low > next) rest.emplace_back(next, low - 1);
    next = std::max<char32_t>(next, high + 1);
  }
  rest.emplace_back(next, kLastCode);
  return rest;
}

// Throws std::invalid_argument at the first error.
class Parser {
 public:
  explicit Parser(const TokenFinder& find_token) : find_token_(find_token) {}

  Automaton Parse(std::string_view text, std::string_view frame) && {
    if (!frame.empty()) {
      Read(frame);
      // The two grammars share no names, but the frame's `answer` is the other's root.
      const RuleId answer = Named("answer").rule;
      names_ = {{"root", {answer}}};
      order_ = {"root"};
    }
    Read(absl::StripPrefix(text, "\xEF\xBB\xBF"));
    if (!names_.at("root").defined) throw std::invalid_argument("it has no rule named root");
    for (const std::string_view name : order_) {
      if (!names_.at(name).defined)
        FailAt(names_.at(name).place, "there is no rule named ", Quoted(name));
    }
    std::vector<RuleId> cycle = automaton_.Finish();
    std::ranges::sort(cycle);
    for (const std::string_view name : order_) {
      if (!std::ranges::binary_search(cycle, names_.at(name).rule)) continue;
      FailAt(names_.at(name).place, "the rule ", Quoted(name),
             " can start with itself (left recursion); use * or right recursion");
    }
    return std::move(automaton_);
  }

 private:
  struct Name {
    RuleId rule = 0;
    const char* place = nullptr;  // Its definition, or else its first use.
    bool defined = false;
  };
  struct Count {
    int least;
    std::optional<int> most;
  };

  void Read(std::string_view text) {
    text_ = rest_ = text;
    Named("root");
    for (SkipSpace(true); !rest_.empty(); SkipSpace(true)) Definition();
  }

  template <typename... Parts>
  [[noreturn]] void FailAt(const char* place, const Parts&... parts) const {
    const std::string_view before(text_.begin(), place);
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    throw std::invalid_argument(absl::StrCat("line ", std::ranges::count(before, '\n') + 1,
                                             ", column ", CountChars(line) + 1, ": ", parts...));
  }
  [[noreturn]] void Expected(std::string_view what) const {
    FailAt(Here(), "expected ", what, ", and found ",
           rest_.empty() ? "the end" : Quoted(rest_.substr(0, FirstChar(rest_).size)));
  }

  const char* Here() const { return rest_.begin(); }
  bool Take(std::string_view text) { return absl::ConsumePrefix(&rest_, text); }
  template <typename Test>
  std::string_view TakeWhile(const Test& test) {
    const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, test));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // Outside brackets, a line break ends the rule.
  void SkipSpace(bool line_breaks) {
    const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
    while (true) {
      TakeWhile([&](char c) { return c == ' ' || c == '\t' || (line_breaks && is_break(c)); });
      if (!Take("#")) return;
      TakeWhile(std::not_fn(is_break));
    }
  }

  Name& Named(std::string_view name) {
    const auto [entry, added] = names_.try_emplace(name);
    if (added) {
      entry->second = {automaton_.AddRule(), name.begin()};
      order_.push_back(name);
    }
    return entry->second;
  }

  void Definition() {
    const std::string_view name = TakeWhile(IsNameChar);
    if (name.empty()) Expected("a rule's name");
    SkipSpace(false);
    if (!Take("::=")) Expected("::=");
    Name& entry = Named(name);
    entry.place = name.begin();
    // As in llama.cpp, a rule's last definition replaces the earlier ones.
    if (std::exchange(entry.defined, true)) automaton_.ClearRule(entry.rule);
    Alternatives(entry.rule, 0);
    if (!rest_.empty() && !Take("\n") && !Take("\r")) Expected("the end of the line");
  }

  void Alternatives(RuleId rule, int depth) {
    if (depth > kMaxNesting) FailAt(Here(), "brackets are nested more than ", kMaxNesting, " deep");
    do {
      SkipSpace(true);
      NodeId end = automaton_.rule(rule).start;
      while (!rest_.empty() && !absl::StrContains("|)\r\n", rest_[0])) end = Item(end, depth);
      automaton_.EndAt(end);
    } while (Take("|"));
  }

  // A new rule, whose one alternative is what `add` puts after a node.
  template <typename Add>
  RuleId RuleOf(const Add& add) {
    const RuleId rule = automaton_.AddRule();
    automaton_.EndAt(add(automaton_.rule(rule).start));
    if (automaton_.size() > kSpareSize + 2 * text_.size())
      FailAt(Here(), "the grammar is too large once its repeats are expanded");
    return rule;
  }

  // An atom and its repeats.
  NodeId Item(NodeId from, int depth) {
    const bool is_text = Take("\"");
    const std::string text = is_text ? RestOfText() : "";
    RuleId rule = is_text ? Automaton::kNone : Atom(depth);
    for (SkipSpace(depth > 0); const std::optional<Count> count = Repeat(); SkipSpace(depth > 0)) {
      if (rule == Automaton::kNone)
        rule = RuleOf([&](NodeId start) { return automaton_.AddText(start, text); });
      rule = RuleOf([&](NodeId start) {
        return automaton_.AddCalls(start, rule, count->least, count->most);
      });
    }
    return rule == Automaton::kNone ? automaton_.AddText(from, text)
                                    : automaton_.AddCalls(from, rule, 1, 1);
  }

  RuleId Atom(int depth) {
    if (Take("(")) {
      const RuleId group = automaton_.AddRule();
      Alternatives(group, depth + 1);
      if (!Take(")")) Expected(")");
      return group;
    }
    if (rest_[0] == '[' || rest_[0] == '.') return CharacterClass();
    if (const bool other = Take("!"); other || rest_.starts_with('<')) {
      const int32_t id = Token();
      return RuleOf([&](NodeId start) { return automaton_.AddToken(start, id, other); });
    }
    if (!IsNameChar(rest_[0])) Expected("a text, a character class, a rule's name or (");
    return Named(TakeWhile(IsNameChar)).rule;
  }

  std::optional<Count> Repeat() {
    if (Take("*")) return Count{0};
    if (Take("+")) return Count{1};
    if (Take("?")) return Count{0, 1};
    if (!Take("{")) return std::nullopt;
    Count count{Number(kMaxRepeats)};
    const bool range = Take(",");
    SkipSpace(true);
    if (!range || !rest_.starts_with('}'))
      count.most = range ? std::max(Number(kMaxRepeats), count.least) : count.least;
    if (!Take("}")) Expected("}");
    return count;
  }

  int Number(int most) {
    SkipSpace(true);
    const std::string_view digits = TakeWhile(absl::ascii_isdigit);
    if (digits.empty()) Expected("a number");
    int number = 0;
    if (!absl::SimpleAtoi(digits, &number) || number > most)
      FailAt(digits.begin(), "this number may be at most ", most);
    SkipSpace(true);
    return number;
  }

  char32_t Character(std::string_view closer) {
    if (rest_.empty()) Expected(absl::StrCat("a closing ", closer));
    const char* place = Here();
    if (!Take("\\")) {
      const Utf8Char next = FirstChar(rest_);
      if (next.kind != Utf8Char::kValid) FailAt(place, "this is not UTF-8");
      rest_.remove_prefix(next.size);
      return next.code;
    }
    if (Take("t")) return '\t';
    if (Take("r")) return '\r';
    if (Take("n")) return '\n';
    if (!rest_.empty() && absl::ascii_ispunct(rest_[0]))
      return static_cast<unsigned char>(std::exchange(rest_, rest_.substr(1))[0]);
    const size_t size = Take("x") ? 2 : Take("u") ? 4 : Take("U") ? 8 : 0;
    const std::string_view digits = rest_.substr(0, size);
    uint32_t code = 0;
    if (digits.size() < size || !std::ranges::all_of(digits, absl::ascii_isxdigit) ||
        !absl::SimpleHexAtoi(digits, &code))
      FailAt(place, R"(the escapes are \t, \r, \n, \xXX, \uXXXX, \UXXXXXXXX and punctuation)");
    rest_.remove_prefix(size);
    return std::min<char32_t>(code, kLastCode);
  }

  std::string RestOfText() {
    std::string bytes;
    while (!Take("\"")) AppendUtf8(Character("quote"), bytes);
    return bytes;
  }

  RuleId CharacterClass() {
    const char* start = Here();
    const bool any = Take(".");
    const bool negated = any || Take("[^");
    if (!negated) Take("[");
    std::vector<CodeRange> ranges;
    while (!any && !Take("]")) {
      const char32_t low = Character("]");
      ranges.emplace_back(low, !rest_.starts_with("-]") && Take("-") ? Character("]") : low);
    }
    const auto [known, added] = classes_.try_emplace(std::string_view(start, Here()));
    if (added) {
      // Taking the complement also merges ranges that overlap.
      ranges = Complement(negated ? std::move(ranges) : Complement(std::move(ranges)));
      known->second = RuleOf([&](NodeId from) { return automaton_.AddCharacter(from, ranges); });
    }
    return known->second;
  }

  int32_t Token() {
    const char* start = Here();
    if (Take("<[")) {
      const int32_t id = Number(INT32_MAX);
      if (!Take("]>")) Expected("]>");
      return id;
    }
    if (!Take("<")) Expected("a token, such as <think> or <[42]>");
    TakeWhile([](char c) { return c != '>'; });
    if (!Take(">")) Expected(">");
    const std::string_view text(start, Here());
    const std::optional<int32_t> id = find_token_(text);
    if (!id) FailAt(start, "the model has no token ", Quoted(text));
    return *id;
  }

  std::string_view text_;
  std::string_view rest_;
  const TokenFinder& find_token_;
  Automaton automaton_;
  absl::flat_hash_map<std::string_view, Name> names_;
  std::vector<std::string_view> order_;                    // The names, as they first appear.
  absl::flat_hash_map<std::string_view, RuleId> classes_;  // By their text in the grammar.
};

}  // namespace

absl::StatusOr<Automaton> Compile(std::string_view text, const TokenFinder& find_token,
                                  std::string_view frame) {
  try {
    return Parser(find_token).Parse(text, frame);
  } catch (const std::invalid_argument& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("the grammar is not valid GBNF: ", error.what()));
  }
}

}  // namespace drover::gbnf
