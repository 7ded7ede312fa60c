#include "daemon/chat/jinja/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "daemon/chat/jinja/error.h"
#include "lib/text/utf8.h"

namespace drover::jinja {
namespace {

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> Run() {
    while (!rest_.empty()) {
      size_t open = rest_.find('{');
      while (open < rest_.size() && !IsTagAt(open)) open = rest_.find('{', open + 1);
      LexData(std::min(open, rest_.size()));
      if (!rest_.empty()) LexTag();
    }
    Add(Token::kEnd, "");
    return std::move(tokens_);
  }

 private:
  char At(size_t index) const { return index < rest_.size() ? rest_[index] : '\0'; }
  bool IsTagAt(size_t index) const { return absl::StrContains("{%#", At(index + 1)); }
  void Add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  std::string_view Advance(size_t size) {
    const std::string_view passed = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    rest_.remove_prefix(passed.size());
    return passed;
  }

  void SkipSpace() { Advance(rest_.size() - absl::StripLeadingAsciiWhitespace(rest_).size()); }

  // Emits the text before the tag at offset `size`, without the white space that the tag strips.
  void LexData(size_t size) {
    std::string_view data = rest_.substr(0, size);
    if (At(size + 2) == '-') {
      data = absl::StripTrailingAsciiWhitespace(data);
    } else if (size < rest_.size() && At(size + 1) != '{' && At(size + 2) != '+') {
      const size_t line_start = data.rfind('\n') + 1;
      const size_t offset = source_.size() - rest_.size();
      const bool starts_line = line_start > 0 || offset == 0 || source_[offset - 1] == '\n';
      if (starts_line && absl::StripAsciiWhitespace(data.substr(line_start)).empty()) {
        data = data.substr(0, line_start);
      }
    }
    if (!data.empty()) Add(Token::kData, data);
    Advance(size);
  }

  // If `closer` is next, consumes it and the white space that it strips, and returns true.
  bool TakeCloser(std::string_view closer) {
    const char sign = At(0) == '-' || (At(0) == '+' && closer != "}}") ? At(0) : '\0';
    if (!rest_.substr(sign != 0 ? 1 : 0).starts_with(closer)) return false;
    Advance(sign != 0 ? 3 : 2);
    if (sign == '-') SkipSpace();
    if (sign == 0 && closer != "}}" && At(0) == '\n') Advance(1);
    return true;
  }

  // The size of the block tag at `index` up to its closer, if it holds only `word`; else 0.
  size_t BareTagAt(size_t index, std::string_view word) const {
    std::string_view tag = rest_.substr(index);
    if (!absl::ConsumePrefix(&tag, "{%")) return 0;
    if (!absl::ConsumePrefix(&tag, "-")) absl::ConsumePrefix(&tag, "+");
    tag = absl::StripLeadingAsciiWhitespace(tag);
    if (!absl::ConsumePrefix(&tag, word)) return 0;
    tag = absl::StripLeadingAsciiWhitespace(tag);
    return tag.starts_with("%}") || tag.starts_with("-%}") ? rest_.size() - index - tag.size() : 0;
  }

  void LexRaw() {
    Advance(BareTagAt(0, "raw"));
    const bool strips = At(0) == '-';
    Advance(strips ? 3 : 2);
    if (strips) SkipSpace();
    size_t end = 0;
    while (end < rest_.size() && BareTagAt(end, "endraw") == 0) ++end;
    if (end == rest_.size()) FailAt(line_, "a raw block is not closed");
    LexData(end);
    Advance(BareTagAt(0, "endraw"));
    TakeCloser("%}");
  }

  void LexTag() {
    if (BareTagAt(0, "raw") > 0) return LexRaw();
    const char kind = At(1);
    const int first_line = line_;
    Advance(At(2) == '-' || At(2) == '+' ? 3 : 2);
    if (kind != '#') Add(kind == '{' ? Token::kOpenOutput : Token::kOpenBlock, "");
    const std::string_view closer = kind == '{' ? "}}" : kind == '%' ? "%}" : "#}";
    for (int brackets = 0; brackets > 0 || !TakeCloser(closer);) {
      if (rest_.empty()) FailAt(first_line, "a tag is not closed with ", closer);
      if (kind == '#' || absl::ascii_isspace(At(0))) {
        Advance(1);
        continue;
      }
      if (absl::StrContains("([{", At(0))) ++brackets;
      if (absl::StrContains(")]}", At(0))) --brackets;
      LexWord();
    }
    if (kind != '#') Add(Token::kClose, "");
  }

  void LexWord() {
    if (At(0) == '"' || At(0) == '\'') return LexString();
    if (absl::ascii_isdigit(At(0))) return LexNumber();
    size_t size = 0;
    while (absl::ascii_isalnum(At(size)) || At(size) == '_' || (At(size) & 0x80) != 0) ++size;
    if (size > 0) return Add(Token::kName, Advance(size));
    const bool pair = (At(1) == '=' && absl::StrContains("=!<>", At(0))) ||
                      (At(1) == At(0) && absl::StrContains("*/", At(0)));
    Add(Token::kSymbol, Advance(pair ? 2 : 1));
  }

  void LexNumber() {
    size_t size = 0;
    const auto digits = [&] {
      while (absl::ascii_isdigit(At(size)) || At(size) == '_') ++size;
    };
    digits();
    // After a dot it is an index, as in `pair.0.1`.
    const bool index = tokens_.back().kind == Token::kSymbol && tokens_.back().text == ".";
    if (!index && At(size) == '.' && absl::ascii_isdigit(At(size + 1))) {
      ++size;
      digits();
    }
    const size_t exponent = size + (At(size + 1) == '-' || At(size + 1) == '+' ? 2 : 1);
    if (absl::ascii_tolower(At(size)) == 'e' && absl::ascii_isdigit(At(exponent))) {
      size = exponent;
      digits();
    }
    Add(Token::kNumber, absl::StrReplaceAll(Advance(size), {{"_", ""}}));
  }

  void LexString() {
    const int first_line = line_;
    const char quote = Advance(1)[0];
    std::string text;
    while (At(0) != quote) {
      if (rest_.empty()) FailAt(first_line, "a string is not closed");
      const char next = Advance(1)[0];
      if (next == '\\') {
        LexEscape(text);
      } else {
        text += next;
      }
    }
    Advance(1);
    Add(Token::kString, text);
  }

  void LexEscape(std::string& text) {
    constexpr std::string_view kLetters = "nrtabfv\\'\"";
    constexpr std::string_view kBytes = "\n\r\t\a\b\f\v\\'\"";
    const size_t hex_digits = At(0) == 'x' ? 2 : At(0) == 'u' ? 4 : At(0) == 'U' ? 8 : 0;
    uint32_t code = 0;
    if (const size_t index = kLetters.find(At(0)); index != std::string_view::npos) {
      text += kBytes[index];
      Advance(1);
    } else if (hex_digits > 0) {
      if (!absl::SimpleHexAtoi(Advance(1 + hex_digits).substr(1), &code))
        FailAt(line_, "a bad escape in a string");
      AppendUtf8(code, text);
    } else if (At(0) >= '0' && At(0) <= '7') {
      for (int i = 0; i < 3 && At(0) >= '0' && At(0) <= '7'; ++i)
        code = code * 8 + (Advance(1)[0] - '0');
      AppendUtf8(code, text);
    } else if (At(0) == '\n') {
      Advance(1);
    } else {
      text += '\\';
    }
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Lex(std::string_view source) {
  const std::string text = absl::StrReplaceAll(ToValidUtf8(source), {{"\r\n", "\n"}, {"\r", "\n"}});
  return Lexer(absl::StripSuffix(text, "\n")).Run();
}

const Token& TokenStream::Next() {
  const Token& token = Peek();
  ++next_;
  return token;
}

bool TokenStream::At(std::string_view word, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.kind == Token::kName || token.kind == Token::kSymbol) && token.text == word;
}

bool TokenStream::Take(std::string_view word) {
  if (!At(word)) return false;
  ++next_;
  return true;
}

void TokenStream::Expect(std::string_view word) {
  if (!Take(word)) FailExpecting(absl::StrCat("'", word, "'"));
}

std::string TokenStream::ExpectName() {
  if (Peek().kind != Token::kName) FailExpecting("a name");
  return Next().text;
}

void TokenStream::ExpectClose() {
  if (Peek().kind != Token::kClose) FailExpecting("the end of the tag");
  ++next_;
}

void TokenStream::FailExpecting(std::string_view what) const {
  const Token& token = Peek();
  FailAt(token.line, "expected ", what, ", but found ",
         token.kind == Token::kEnd     ? "the end of the template"
         : token.kind == Token::kClose ? "the end of the tag"
                                       : absl::StrCat("'", token.text.substr(0, 40), "'"));
}

}  // namespace drover::jinja
