#pragma once

#include <llama.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/wire.h"
#include "worker/llama/base/marker_splitter.h"
#include "worker/llama/base/own_tokenizer.h"
#include "worker/llama/base/token_tree.h"
#include "worker/llama/base/word_piece.h"

namespace drover {

// A model's tokenizer. Safe on any thread.
class Vocabulary {
 public:
  explicit Vocabulary(const llama_model* model);

  int size() const { return llama_vocab_n_tokens(vocab_); }
  void Describe(wire::ModelDescription& description) const;
  // Adds the special tokens that an encoder expects around and between its inputs, such as [SEP].
  void DescribeWrapping(wire::ModelDescription& description) const;

  absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const;
  absl::StatusOr<std::string> Detokenize(const wire::Detokenize& call) const;

  // The token's bytes. A control token has none unless `special`.
  std::string Bytes(llama_token id, bool special) const;

  // Tokenizes `marker` as it would appear in the middle of a reply: special tokens are parsed, and
  // no leading space is added.
  std::vector<llama_token> TokenizeMarker(std::string_view marker) const {
    return EncodeContinued(marker, true);
  }
  // Like TokenizeMarker(), but does not parse special tokens.
  std::vector<llama_token> SpellText(std::string_view text) const { return EncodeContinued(text); }
  // The token whose whole text is `text`, if there is one.
  std::optional<llama_token> FindToken(std::string_view text) const;
  // Built on first use. The tree leaves out control tokens.
  const TokenTree& Tree() const;
  const llama_vocab* get() const { return vocab_; }

 private:
  std::vector<llama_token> Encode(std::string_view text, bool parse_special) const;
  std::vector<llama_token> EncodeContinued(std::string_view text, bool parse_special = false) const;
  std::vector<llama_token> EncodeByLibrary(std::string_view text, bool parse_special) const;
  // `text` has no special tokens.
  void AppendPlain(std::string_view text, bool after_marker, std::vector<llama_token>& ids) const;
  std::vector<std::string> AllBytes() const;
  void AppendAsText(const std::vector<llama_token>& ids, wire::TokenIds& out) const;
  absl::Status CheckSize(const wire::Tokenize& call) const;

  const llama_vocab* vocab_;
  MarkerSplitter splitter_{vocab_};
  std::string kind_;  // A tokenizer_kind, or "" if libllama's tokenizer is used as it is.
  bool nfc_;
  std::optional<WordPiece> word_piece_;
  std::unique_ptr<OwnTokenizer> own_;
  bool adds_space_ = false;  // The tokenizer adds a space before each text, as SentencePiece does.
  mutable std::once_flag tree_made_;
  mutable std::unique_ptr<TokenTree> tree_;
};

}  // namespace drover
