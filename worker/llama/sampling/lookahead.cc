#include "worker/llama/sampling/lookahead.h"

#include <llama-cpp.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/ascii.h"

namespace drover {
namespace {

// More characters than can start a JSON value. If the grammar allows more than this, the reply is
// in free text.
constexpr size_t kNarrowChoice = 24;
constexpr size_t kLongestSpace = 32;
// The time limit for one lookahead. An ambiguous grammar's parses can double with each byte, but
// other grammars take only a few milliseconds.
constexpr std::chrono::milliseconds kSlow{250};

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

std::string Lookahead::Next(llama_sampler* grammar, const TokenTree& tree, size_t most) {
  const auto deadline = std::chrono::steady_clock::now() + kSlow;
  std::string text;
  llama_sampler_ptr ahead;
  char last = last_;
  std::string space = space_;
  while (text.size() < most) {
    slow_ = slow_ || std::chrono::steady_clock::now() > deadline;
    if (slow_) break;
    std::string choice = tree.AllowedCharacters(ahead ? ahead.get() : grammar);
    if (choice.size() > kNarrowChoice) break;
    if (const auto habit = SpaceAfter(last); choice.size() > 1 && habit) {
      const char usual = habit->size() > space.size() ? (*habit)[space.size()] : '\0';
      std::erase_if(choice,
                    [&](char c) { return usual != 0 ? c != usual : absl::ascii_isspace(c); });
    }
    if (choice.size() != 1) break;
    if (!ahead) ahead.reset(llama_sampler_clone(grammar));
    try {
      llama_sampler_accept(ahead.get(), tree.TokenOf(choice[0]));
    } catch (const std::exception&) {
      break;
    }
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
