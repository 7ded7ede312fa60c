#include "worker/llama/base/tekken.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <queue>
#include <stdexcept>

namespace drover {

Tekken::Tekken(const std::vector<std::string>& tokens) {
  ids_.reserve(tokens.size());
  for (llama_token id = 0; id < std::ssize(tokens); ++id) ids_.emplace(tokens[id], id);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pattern_.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(kWordPattern.data()), kWordPattern.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &offset, nullptr),
      pcre2_code_free);
}

void Tekken::AddWord(std::string_view word, std::vector<llama_token>& ids) const {
  if (const auto whole = ids_.find(word); whole != ids_.end()) return ids.push_back(whole->second);
  struct Part {
    uint32_t size;  // 0 once it has been merged into the part before it.
    uint32_t previous;
  };
  struct Merge {
    auto operator<=>(const Merge&) const = default;

    llama_token id;
    uint32_t begin;
    uint32_t size;
  };
  std::vector<Part> parts(word.size());  // By the offset of their first byte.
  for (uint32_t at = 0; at < word.size(); ++at) parts[at] = {1, at - 1};
  const auto size_with_next = [&](uint32_t begin) {
    const uint32_t next = begin + parts[begin].size;
    return next > begin && next < word.size() ? parts[begin].size + parts[next].size : 0;
  };
  std::priority_queue<Merge, std::vector<Merge>, std::greater<>> merges;
  const auto offer = [&](uint32_t begin) {
    const uint32_t size = size_with_next(begin);
    if (const auto found = ids_.find(word.substr(begin, size)); size > 0 && found != ids_.end())
      merges.push({found->second, begin, size});
  };
  for (uint32_t at = 0; at < word.size(); ++at) offer(at);
  while (!merges.empty()) {
    const auto [id, begin, size] = merges.top();
    merges.pop();
    if (size_with_next(begin) != size) continue;  // One of its parts has changed since.
    parts[begin + parts[begin].size].size = 0;
    parts[begin].size = size;
    if (begin + size < word.size()) parts[begin + size].previous = begin;
    if (begin > 0) offer(parts[begin].previous);
    offer(begin);
  }
  for (size_t at = 0; at < word.size(); at += parts[at].size)
    ids.push_back(ids_.at(word.substr(at, parts[at].size)));
}

void Tekken::Encode(std::string_view text, std::vector<llama_token>& ids) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  while (!text.empty()) {
    if (pcre2_match(pattern_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                    PCRE2_NO_UTF_CHECK, match.get(), nullptr) < 0)
      throw std::runtime_error("the text cannot be split into words");
    const size_t size = pcre2_get_ovector_pointer(match.get())[1];
    AddWord(text.substr(0, size), ids);
    text.remove_prefix(size);
  }
}

}  // namespace drover
