#pragma once

#include <llama.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "worker/llama/base/normalizers.h"
#include "worker/llama/base/own_tokenizer.h"

namespace drover {

// XLM-R's Unigram tokenizer, which cuts each word into the pieces with the highest total score.
class Unigram final : public OwnTokenizer {
 public:
  // Longer pieces are never used.
  static constexpr size_t kMaxPieceBytes = 256;

  // `vocab` must outlive this object. `kind` is one of the Unigram values in tokenizer_kind.
  Unigram(const llama_vocab* vocab, CharsMap chars_map, std::string_view kind);

  void Encode(std::string_view text, std::vector<llama_token>& ids) const override;

 private:
  struct Piece {
    llama_token id;
    float score;
  };

  void AddWord(std::string_view word, std::vector<llama_token>& ids) const;

  CharsMap chars_map_;
  bool splits_at_any_space_;
  bool trims_end_;
  absl::flat_hash_map<std::string_view, Piece> pieces_;
  size_t longest_ = 0;
  llama_token unknown_ = 0;
  double unknown_score_ = 0;
};

}  // namespace drover
