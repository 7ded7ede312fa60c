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
#include "worker/llama/base/token_tree.h"
#include "worker/llama/base/word_piece.h"

namespace drover {

// A model's tokenizer. Safe on any thread.
class Vocabulary {
 public:
  explicit Vocabulary(const llama_model* model);

  int size() const { return llama_vocab_n_tokens(vocab_); }
  void Describe(wire::ModelDescription& description) const;
  // Adds the tokens that an encoder wants around its input.
  void DescribeWrapping(wire::ModelDescription& description) const;

  absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const;
  absl::StatusOr<std::string> Detokenize(const wire::Detokenize& call) const;

  // The token's bytes. A control token has none unless `special`.
  std::string Bytes(llama_token id, bool special) const;

  // The ids that spell a marker in the middle of a reply.
  std::vector<llama_token> Spell(std::string_view marker) const {
    return EncodeContinued(marker, true);
  }
  // The same for plain text.
  std::vector<llama_token> SpellText(std::string_view text) const { return EncodeContinued(text); }
  // Made on first use. It leaves out the tokens that libllama takes for an end.
  const TokenTree& Tree() const;
  const llama_vocab* get() const { return vocab_; }

 private:
  std::vector<llama_token> Encode(std::string_view text, bool parse_special) const;
  std::vector<llama_token> EncodeContinued(std::string_view text, bool parse_special = false) const;
  void AppendAsText(const std::vector<llama_token>& ids, wire::TokenIds& out) const;

  const llama_vocab* vocab_;
  std::optional<WordPiece> word_piece_;
  bool adds_space_ = false;  // As SentencePiece does, before each text that it is given.
  mutable std::once_flag tree_made_;
  mutable std::unique_ptr<TokenTree> tree_;
};

}  // namespace drover
