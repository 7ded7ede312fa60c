#include "worker/llama/sampling/lookahead.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace drover {
namespace {

// More characters than can start a JSON value. If the grammar allows more than this, the reply is
// in free text.
constexpr size_t kNarrowChoice = 24;
constexpr size_t kLongestSpace = 32;

// Only ASCII, since a draft must end on a whole character.
std::string AllowedCharacters(gbnf::Matcher& grammar, gbnf::Matcher::State state) {
  std::string allowed;
  for (uint8_t code = 1; code < 0x80 && allowed.size() <= kNarrowChoice; ++code) {
    if (grammar.Next(state, code) != gbnf::Matcher::kDead) allowed += static_cast<char>(code);
  }
  return allowed;
}

}  // namespace

void Lookahead::Read(std::string_view text) {
  for (const char c : text) {
    if (absl::ascii_isspace(c)) {
      if (space_.size() < kLongestSpace) space_ += c;
      continue;
    }
    if (absl::ascii_ispunct(last_)) spaces_[last_] = space_;
    space_.clear();
    last_ = c;
  }
}

std::optional<std::string> Lookahead::SpaceAfter(char mark) const {
  if (const auto known = spaces_.find(mark); known != spaces_.end()) return known->second;
  if (mark == ':') return " ";
  if (mark != ',') return std::nullopt;
  const std::string indent = SpaceAfter('{').value_or("");
  return indent.empty() ? SpaceAfter(':') : indent;
}

std::string Lookahead::Next(gbnf::Matcher& grammar, size_t most) const {
  std::string text;
  gbnf::Matcher::State state = grammar.current();
  char last = last_;
  std::string space = space_;
  while (text.size() < most && grammar.has_spare_work()) {
    std::string choice = AllowedCharacters(grammar, state);
    if (choice.size() > kNarrowChoice) break;
    if (const auto habit = SpaceAfter(last); choice.size() > 1 && habit) {
      const char usual = habit->size() > space.size() ? (*habit)[space.size()] : '\0';
      std::erase_if(choice,
                    [&](char c) { return usual != 0 ? c != usual : absl::ascii_isspace(c); });
    }
    if (choice.size() != 1) break;
    state = grammar.Next(state, choice[0]);
    text += choice;
    if (absl::ascii_isspace(choice[0])) {
      space += choice;
    } else {
      space.clear();
      last = choice[0];
    }
  }
  return text;
}

}  // namespace drover
