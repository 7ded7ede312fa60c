#include "worker/llama/base/token_tree.h"

#include <algorithm>

#include "lib/text/utf8.h"

namespace drover {
namespace {

// Sets the logit of each token that the grammar refuses to something other than 0.
void AskGrammar(llama_sampler* grammar, std::vector<llama_token_data>& tokens) {
  llama_token_data_array all{tokens.data(), tokens.size(), -1, false};
  llama_sampler_apply(grammar, &all);
}

}  // namespace

TokenTree::TokenTree(std::span<const std::string> texts)
    : first_child_(texts.size(), LLAMA_TOKEN_NULL), next_sibling_(first_child_) {
  characters_.fill(LLAMA_TOKEN_NULL);
  std::vector<llama_token> sorted;
  for (llama_token id = 0; id < std::ssize(texts); ++id) {
    if (!texts[id].empty()) sorted.push_back(id);
  }
  std::ranges::sort(sorted, {}, [&](llama_token id) { return std::string_view(texts[id]); });
  std::vector<llama_token> path;
  for (const llama_token id : sorted) {
    const std::string& text = texts[id];
    while (!path.empty() && !text.starts_with(texts[path.back()])) path.pop_back();
    if (path.empty()) {
      roots_.push_back(id);
    } else {
      next_sibling_[id] = std::exchange(first_child_[path.back()], id);
    }
    // libllama may reject an incomplete UTF-8 character and yet allow the complete one, so such a
    // token gets no children.
    if (ToValidUtf8(text) != text) continue;
    path.push_back(id);
    if (text.size() == 1) characters_[text[0]] = id;
  }
}

std::vector<llama_token> TokenTree::Allowed(llama_sampler* grammar, bool prune) const {
  std::vector<llama_token> allowed;
  std::vector<llama_token_data> level(roots_.size());
  std::ranges::transform(roots_, level.begin(),
                         [](llama_token id) { return llama_token_data{id}; });
  while (!level.empty()) {
    AskGrammar(grammar, level);
    std::vector<llama_token_data> below;
    for (const llama_token_data& token : level) {
      if (token.logit == 0) allowed.push_back(token.id);
      if (token.logit != 0 && prune) continue;
      for (llama_token id = first_child_[token.id]; id != LLAMA_TOKEN_NULL; id = next_sibling_[id])
        below.push_back({id});
    }
    level = std::move(below);
  }
  return allowed;
}

std::string TokenTree::AllowedCharacters(llama_sampler* grammar) const {
  std::vector<llama_token_data> tokens;
  for (const llama_token id : characters_) {
    if (id != LLAMA_TOKEN_NULL) tokens.push_back({id});
  }
  AskGrammar(grammar, tokens);
  std::string allowed;
  for (size_t code = 0, i = 0; code < characters_.size(); ++code) {
    if (characters_[code] != LLAMA_TOKEN_NULL && tokens[i++].logit == 0)
      allowed += static_cast<char>(code);
  }
  return allowed;
}

}  // namespace drover
