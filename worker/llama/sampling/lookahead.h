#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "worker/llama/grammar/matcher.h"

namespace drover {

// Finds the text that a grammar forces next, such as the next key of a JSON object, for use as a
// speculative draft. Where the only choice is whitespace, it assumes that the reply keeps the
// formatting it has used so far.
class Lookahead {
 public:
  // Call with all text that the grammar accepts, to learn the reply's use of whitespace.
  void Read(std::string_view text);

  // Returns up to `most` bytes of forced text, and leaves `grammar` where it is.
  std::string Next(gbnf::Matcher& grammar, size_t most) const;

 private:
  std::optional<std::string> SpaceAfter(char mark) const;

  std::map<char, std::string> spaces_;  // The whitespace last seen after each punctuation mark.
  char last_ = 0;                       // The last character that was not whitespace.
  std::string space_;                   // The whitespace since `last_`.
};

}  // namespace drover
