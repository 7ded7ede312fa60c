#include "worker/llama/base/marker_splitter.h"

#include <algorithm>

namespace drover {

MarkerSplitter::MarkerSplitter(const llama_vocab* vocab) {
  constexpr int kSpecial =
      LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN | LLAMA_TOKEN_ATTR_USER_DEFINED;
  for (llama_token id = 0; id < llama_vocab_n_tokens(vocab); ++id) {
    const llama_token_attr attributes = llama_vocab_get_attr(vocab, id);
    const std::string_view text = llama_vocab_get_text(vocab, id);
    if ((attributes & kSpecial) == 0 || text.empty()) continue;
    markers_.emplace(text, Marker{id, attributes});
    std::vector<size_t>& sizes = sizes_[static_cast<uint8_t>(text[0])];
    if (std::ranges::count(sizes, text.size()) == 0) sizes.push_back(text.size());
  }
  for (std::vector<size_t>& sizes : sizes_) std::ranges::sort(sizes, std::greater());
}

std::string_view MarkerSplitter::Match(std::string_view text, bool parse_special) const {
  for (const size_t size : sizes_[static_cast<uint8_t>(text[0])]) {
    const auto found = markers_.find(text.substr(0, size));
    if (found != markers_.end() &&
        (parse_special ||
         (found->second.attributes & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN)) == 0))
      return found->first;
  }
  return {};
}

std::optional<MarkerSplitter::Found> MarkerSplitter::Find(std::string_view text,
                                                          bool parse_special) const {
  for (size_t at = 0; at < text.size(); ++at) {
    if (const std::string_view marker = Match(text.substr(at), parse_special); !marker.empty())
      return Found{at, at + marker.size(), markers_.at(marker).id};
  }
  return std::nullopt;
}

std::vector<std::string_view> MarkerSplitter::Split(std::string_view text,
                                                    bool parse_special) const {
  std::vector<std::string_view> parts;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string_view marker = Match(text.substr(at), parse_special);
    // libllama prefers the longer of two markers that overlap, so do not cut at one that may lose.
    size_t end = at + std::max<size_t>(marker.size(), 1);
    bool wins = !marker.empty();
    for (size_t inside = at + 1; inside < end; ++inside) {
      const std::string_view other = Match(text.substr(inside), parse_special);
      if (other.size() < marker.size() || other == marker) continue;
      wins = false;
      end = std::max(end, inside + other.size());
    }
    if (wins) {
      // Some markers swallow the white space beside them, which must then stay in their part.
      const llama_token_attr attributes = markers_.at(marker).attributes;
      const size_t cut = (attributes & LLAMA_TOKEN_ATTR_LSTRIP) == 0   ? at
                         : (attributes & LLAMA_TOKEN_ATTR_RSTRIP) == 0 ? end
                                                                       : begin;
      if (cut > begin) parts.push_back(text.substr(begin, cut - begin));
      begin = cut;
    }
    at = end;
  }
  parts.push_back(text.substr(begin));
  return parts;
}

}  // namespace drover
