#pragma once

#include <llama.h>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace drover {

// BERT's WordPiece tokenizer. libllama's own always lowercases, keeps combining marks and does not
// decompose Hangul, so it turns much non-English text into [UNK]. Safe on any thread.
class WordPiece {
 public:
  WordPiece(const llama_vocab* vocab, bool lower_case, bool strip_accents);

  std::vector<llama_token> Encode(std::string_view text, bool parse_special) const;

 private:
  std::u32string Normalized(std::string_view text) const;
  void AddText(std::string_view text, std::vector<llama_token>& ids) const;
  void AddWord(std::u32string_view word, std::vector<llama_token>& ids) const;

  bool lower_case_;
  bool strip_accents_;
  // A piece that starts a word has U+2581 before it.
  std::unordered_map<std::string_view, llama_token> pieces_;
  std::vector<std::pair<std::string_view, llama_token>> controls_;
  llama_token unknown_ = 0;
  size_t longest_ = 0;
};

}  // namespace drover
