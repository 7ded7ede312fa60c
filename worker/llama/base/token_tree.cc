#include "worker/llama/base/token_tree.h"

#include <algorithm>

namespace drover {

TokenTree::TokenTree(std::span<const std::string> texts) {
  for (int32_t id = 0; id < std::ssize(texts); ++id) {
    if (!texts[id].empty()) tokens_.push_back({id});
  }
  std::ranges::sort(tokens_, {},
                    [&](const Entry& token) { return std::string_view(texts[token.id]); });
  std::string_view last;
  for (Entry& token : tokens_) {
    const std::string_view text = texts[token.id];
    token.shared = std::ranges::mismatch(text, last).in1 - text.begin();
    token.size = text.size();
    token.offset = bytes_.size();
    bytes_ += text.substr(token.shared);
    longest_ = std::max(longest_, text.size());
    last = text;
  }
}

}  // namespace drover
