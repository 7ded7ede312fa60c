#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace drover::jinja {

struct Token {
  enum Kind { kData, kOpenOutput, kOpenBlock, kClose, kName, kString, kNumber, kSymbol, kEnd };
  Kind kind;
  std::string text;  // For a string, without its quotes and escapes.
  int line;
};

// Applies white space control as with trim_blocks and lstrip_blocks. The last token is kEnd.
std::vector<Token> Lex(std::string_view source);

// The parsers' cursor over the tokens.
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  int line() const { return Peek().line; }
  const Token& Next();

  // Whether the next token is this name or symbol.
  bool At(std::string_view word, size_t ahead = 0) const;
  bool Take(std::string_view word);
  void Expect(std::string_view word);
  std::string ExpectName();
  void ExpectClose();
  [[noreturn]] void FailExpecting(std::string_view what) const;

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace drover::jinja
