#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "daemon/chat/jinja/text.h"
#include "proto/wire.h"

namespace drover {

// A model's markers: the special tokens, such as <|im_start|>, that give a prompt its structure.
// Text from a request must never be tokenized as one.
class Markers {
 public:
  static constexpr int32_t kAtStart = -1;
  static constexpr int32_t kAfterText = -2;

  struct Found {
    size_t end() const { return at + marker->text().size(); }

    size_t at;
    const wire::Marker* marker;
  };

  explicit Markers(const wire::ModelDescription& model);
  Markers(const Markers&) = delete;
  Markers& operator=(const Markers&) = delete;

  // Splits a prompt into marker ids and plain text, at each marker that comes wholly from the
  // template. The text between markers stays in one piece, unless the tokenizer would find a marker
  // in it. `after` is the id of the marker that precedes the prompt, or kAtStart or kAfterText.
  wire::Tokenize Cut(const jinja::Text& prompt, int32_t after = kAtStart) const;

  // The first marker at or after `from` that comes wholly from the template.
  std::optional<Found> Next(const jinja::Text& prompt, size_t from) const;

  // Null for an ordinary token.
  const wire::Marker* Find(int32_t id) const;

 private:
  struct TrieNode {
    std::map<char, size_t> next;
    const wire::Marker* marker = nullptr;
  };

  // The longest marker that `text` starts with, among those for which `allowed` holds.
  template <typename Allowed>
  const wire::Marker* Match(std::string_view text, const Allowed& allowed) const;
  void AddText(std::string_view text, bool continues, wire::Tokenize& out) const;

  std::map<int32_t, wire::Marker> by_id_;
  std::vector<TrieNode> trie_{1};
};

}  // namespace drover
