#pragma once

#include <llama.h>

#include <array>
#include <span>
#include <string>
#include <vector>

namespace drover {

// A prefix tree of the vocabulary, for grammar-constrained sampling. Each token that has text is a
// child of the longest token that is its prefix. A grammar that rejects a token rejects its whole
// subtree, so a restrictive grammar needs to test only a few tokens.
class TokenTree {
 public:
  // `texts` has each token's bytes, by id.
  explicit TokenTree(std::span<const std::string> texts);

  // The tokens that `grammar` allows next. Without `prune` every token is tested, which is
  // necessary for a grammar that refers to token ids.
  std::vector<llama_token> Allowed(llama_sampler* grammar, bool prune) const;

  // The ASCII characters that `grammar` allows next, in ascending order.
  std::string AllowedCharacters(llama_sampler* grammar) const;
  // The token whose text is `character`, which must have come from AllowedCharacters().
  llama_token TokenOf(char character) const { return characters_[character]; }

 private:
  std::vector<llama_token> roots_;
  // Indexed by token id. A token's children form a linked list.
  std::vector<llama_token> first_child_;
  std::vector<llama_token> next_sibling_;
  std::array<llama_token, 128> characters_;
};

}  // namespace drover
