#pragma once

#include <llama.h>

#include <array>
#include <span>
#include <string>
#include <vector>

namespace drover {

// The tokens that have text, each under the longest token that it starts with. A grammar that
// refuses a token refuses all under it, so where it allows little, few need to be tried.
class TokenTree {
 public:
  // `texts` has each token's bytes, by id.
  explicit TokenTree(std::span<const std::string> texts);

  // The tokens that `grammar` allows next. Without `prune` every one is tried, as a grammar that
  // names whole tokens needs.
  std::vector<llama_token> Allowed(llama_sampler* grammar, bool prune) const;

  // The ASCII characters that it allows next, in order.
  std::string AllowedCharacters(llama_sampler* grammar) const;
  // The token of just that character, which must have come from AllowedCharacters().
  llama_token TokenOf(char character) const { return characters_[character]; }

 private:
  std::vector<llama_token> roots_;
  // By id. A token's children are a chain.
  std::vector<llama_token> first_child_;
  std::vector<llama_token> next_sibling_;
  std::array<llama_token, 128> characters_;
};

}  // namespace drover
