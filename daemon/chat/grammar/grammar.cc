#include "daemon/chat/grammar/grammar.h"

#include <deque>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "lib/errors/failure.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

struct WordState {
  std::map<std::string, size_t> next;  // By character. Any other leads to state 0.
  size_t fallback = 0;
  bool found = false;
};

// An Aho-Corasick automaton. State 1 is the start of the text, and state 0 any other place.
std::vector<WordState> WordFinder(const Grammar::Words& words) {
  std::vector<WordState> states(2);
  const auto add = [&](size_t state, std::string_view word) {
    for (size_t size = 0; !word.empty(); word.remove_prefix(size)) {
      size = FirstChar(word).size;
      if (words.ignore_space && absl::ascii_isspace(word[0])) continue;
      state = states[state].next.emplace(word.substr(0, size), states.size()).first->second;
      if (state == states.size()) states.emplace_back();
    }
    states[state].found = state > 1;
  };
  for (const std::string& word : words.anywhere) add(0, word);
  for (const std::string& word : words.at_start) add(1, word);
  for (std::deque<size_t> open = {0, 1}; !open.empty(); open.pop_front()) {
    WordState& state = states[open.front()];
    const WordState& fallback = states[state.fallback];
    for (const auto& [character, to] : state.next) {
      const auto shorter = fallback.next.find(character);
      if (open.front() != 0 && shorter != fallback.next.end())
        states[to].fallback = shorter->second;
      open.push_back(to);
    }
    if (open.front() != 0) state.next.insert(fallback.next.begin(), fallback.next.end());
    state.found = state.found || fallback.found;
  }
  return states;
}

}  // namespace

std::string Grammar::Literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || (c >= 0 && c < ' ')) {
      absl::StrAppendFormat(&quoted, "\\x%02X", c);
    } else {
      quoted += c;
    }
  }
  return quoted + "\"";
}

std::string Grammar::NoneOf(std::string_view characters) {
  std::string set = "[^";
  for (const char c : characters) {
    const bool plain = absl::ascii_isalnum(c) || !absl::ascii_isascii(c) || c == '_';
    set += plain ? std::string(1, c) : absl::StrFormat("\\x%02X", c);
  }
  return set + "]";
}

std::string Grammar::Declare() { return absl::StrCat("r", ++rules_); }

void Grammar::RollBack(const Mark& mark) {
  text_.resize(mark.bytes);
  rules_ = mark.rules;
  const auto is_later = [&](const auto& entry) {
    int number = 0;
    return !absl::SimpleAtoi(absl::StripPrefix(entry.second, "r"), &number) || number > mark.rules;
  };
  std::erase_if(by_body_, is_later);
  std::erase_if(up_to_, is_later);
  std::erase_if(without_, is_later);
}

void Grammar::Define(const std::string& name, const std::string& body) {
  if (!full()) absl::StrAppend(&text_, name, " ::= ", body, "\n");
}

std::string Grammar::Rule(const std::string& body) {
  if (full()) return std::string(kNothing);
  std::string& name = by_body_[body];
  if (name.empty()) Define(name = Declare(), body);
  return name;
}

std::string Grammar::AnyOf(const std::vector<std::string>& choices) {
  return Rule(absl::StrJoin(choices, " | "));
}

// Does not use GBNF's {m,n}, whose compiled size grows with the count.
std::string Grammar::Repeat(const std::string& item, uint64_t least, uint64_t most) {
  const std::string one = Rule(item);
  return Rule(absl::StrCat(Exactly(one, least), " ",
                           most == kUnbounded ? one + "*" : UpTo(one, most - least)));
}

std::string Grammar::Exactly(const std::string& item, uint64_t count) {
  if (count <= 1) return count == 0 ? std::string(kNothing) : item;
  const std::string half = Exactly(item, count / 2);
  return Rule(absl::StrCat(half, " ", half, " ", count % 2 == 0 ? "" : item));
}

// Matches 0 to `count` items. A small count is a chain of rules, so the matcher tracks only one
// parse. A large count is halved, which keeps the number of rules small.
std::string Grammar::UpTo(const std::string& item, uint64_t count) {
  constexpr uint64_t kLongestChain = 256;
  if (count == 0 || full()) return std::string(kNothing);
  std::string& name = up_to_[{item, count}];
  if (name.empty()) {
    const uint64_t head = count <= kLongestChain ? 1 : count / 2;
    const std::string more = absl::StrCat(Exactly(item, head), " ", UpTo(item, count - head));
    name = AnyOf({more, UpTo(item, head - 1)});
  }
  return name;
}

std::string Grammar::List(const std::string& item, const std::string& separator, uint64_t least,
                          uint64_t most) {
  if (most == 0) return std::string(kNothing);
  const std::string rest = Repeat(absl::StrCat(separator, " ", item), least == 0 ? 0 : least - 1,
                                  most == kUnbounded ? most : most - 1);
  return Repeat(absl::StrCat(item, " ", rest), least == 0 ? 0 : 1, 1);
}

std::string Grammar::Without(const Words& words) {
  std::string& start = without_[words];
  if (!start.empty()) return start;
  const std::vector<WordState> states = WordFinder(words);
  std::vector<std::string> names(states.size());
  for (size_t i = 0; i < states.size(); ++i) {
    if (!states[i].found) names[i] = Declare();
  }
  for (size_t i = 0; i < states.size() && !full(); ++i) {
    if (states[i].found) continue;
    std::string body = words.ignore_space ? R"("" | [ \t\r\n] )" + names[i] : R"("")";
    std::string taken = words.ignore_space ? " \t\r\n" : "";
    for (const auto& [character, to] : states[i].next) {
      if (!states[to].found) absl::StrAppend(&body, " | ", Literal(character), " ", names[to]);
      taken += character;
    }
    const std::string other =
        Rule(absl::StrCat(taken.empty() ? "." : NoneOf(taken), " ", names[0]));
    Define(names[i], absl::StrCat(body, " | ", other));
  }
  return start = names[1];
}

absl::StatusOr<std::string> Grammar::Finish(const std::string& root) const {
  if (full())
    return Failure(Reason::kInvalidArgument, "the schema is too large: its grammar is over 4 MiB");
  return absl::StrCat("root ::= ", root, "\n", text_);
}

}  // namespace drover
