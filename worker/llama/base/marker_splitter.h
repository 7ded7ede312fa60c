#pragma once

#include <llama.h>

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace drover {

// Cuts a text at its special tokens, in linear time. libllama searches the rest of a text again for
// every special token in it, which is quadratic. The parts, tokenized one by one, give the same
// ids as the whole.
class MarkerSplitter {
 public:
  // `vocab` must outlive this object.
  explicit MarkerSplitter(const llama_vocab* vocab);

  // Without `parse_special`, only user-defined tokens are special, as in libllama.
  std::vector<std::string_view> Split(std::string_view text, bool parse_special) const;

  struct Found {
    size_t begin;
    size_t end;
    llama_token id;
  };
  // The first special token in `text`.
  std::optional<Found> Find(std::string_view text, bool parse_special) const;

 private:
  struct Marker {
    llama_token id;
    llama_token_attr attributes;
  };

  // The longest special token at the start of `text`, or "".
  std::string_view Match(std::string_view text, bool parse_special) const;

  absl::flat_hash_map<std::string_view, Marker> markers_;
  std::array<std::vector<size_t>, 256> sizes_;  // Of the markers, by first byte, longest first.
};

}  // namespace drover
