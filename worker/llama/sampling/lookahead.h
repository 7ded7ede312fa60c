#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "worker/llama/base/token_tree.h"

namespace drover {

// Finds the text that a grammar leaves no choice about, such as the next key of a JSON object.
// Where the only choice is of white space, it guesses that the reply keeps to its habit.
class Lookahead {
 public:
  // Follows the text that the grammar has taken.
  void Read(std::string_view text);

  // At most `most` bytes. Leaves `grammar` as it is. Once that has been slow, it finds nothing
  // more.
  std::string Next(llama_sampler* grammar, const TokenTree& tree, size_t most);

 private:
  std::optional<std::string> SpaceAfter(char mark) const;

  std::map<char, std::string> spaces_;  // What last followed each mark of punctuation.
  char last_ = 0;                       // That is not white space.
  std::string space_;                   // Since then.
  bool slow_ = false;
};

}  // namespace drover
