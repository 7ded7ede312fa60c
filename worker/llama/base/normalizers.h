// The Unicode normalizers of Hugging Face's `tokenizers`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

// Composes characters. A run of more than 64 combining marks is normalized in parts.
std::string ToNfc(std::string_view text);

// SentencePiece's `precompiled_charsmap`, a table of replacements that is usually close to NFKC.
class CharsMap {
 public:
  // Replaces nothing.
  CharsMap() = default;
  // Returns nullopt if `bytes` is not such a table.
  static std::optional<CharsMap> Parse(std::string_view bytes);

  // Looks up one grapheme at a time, as `tokenizers` does. SentencePiece and libllama look up the
  // longest match instead, which differs for decomposed Hangul and half-width kana.
  std::string Apply(std::string_view text) const;

 private:
  // The replacement for the shortest prefix of `text` that has one.
  std::optional<std::string_view> Find(std::string_view text) const;
  void AddGrapheme(std::string_view grapheme, std::string& out) const;

  std::vector<uint32_t> trie_;  // A double array, in the layout of the darts-clone library.
  std::string replacements_;    // Each ends with a NUL.
};

}  // namespace drover
