// Tokenizers that Drover runs itself, because libllama's give other ids than Hugging Face's.
#pragma once

#include <llama.h>

#include <string_view>
#include <vector>

namespace drover {

// GGUF keys that the importer adds to llama.cpp's own. Other programs ignore them, and a file
// without them is tokenized by libllama.
inline constexpr const char* kTokenizerKindKey = "tokenizer.drover.kind";
inline constexpr const char* kCharsMapKey = "tokenizer.drover.charsmap";  // In base64.
inline constexpr const char* kNfcKey = "tokenizer.drover.nfc";

// The values of kTokenizerKindKey.
namespace tokenizer_kind {
inline constexpr const char* kTekken = "tekken";
// SentencePiece BPE that adds no space to a text that starts with one. The first kind also adds
// none after a special token.
inline constexpr const char* kMetaspaceFirst = "metaspace-first";
inline constexpr const char* kMetaspaceAlways = "metaspace-always";
// Unigram whose words end at any white space.
inline constexpr const char* kUnigramSplit = "unigram-split";
// Unigram whose words end at spaces. Spaces at the end of the text become a token.
inline constexpr const char* kUnigramCollapse = "unigram-collapse";
// Unigram whose words end at spaces. White space at the end of the text is dropped.
inline constexpr const char* kUnigramTrim = "unigram-trim";
}  // namespace tokenizer_kind

// Safe on any thread.
class OwnTokenizer {
 public:
  virtual ~OwnTokenizer() = default;

  // Appends the ids of `text`, which must be valid UTF-8. Never appends a control token.
  virtual void Encode(std::string_view text, std::vector<llama_token>& ids) const = 0;
};

}  // namespace drover
