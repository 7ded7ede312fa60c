#include "worker/llama/grammar/matcher.h"

#include "absl/strings/str_cat.h"
#include "lib/text/utf8.h"
#include "tests/support/expect.h"
#include "worker/llama/grammar/gbnf.h"

namespace drover::test {
namespace {

using gbnf::Matcher;
using testing::HasSubstr;

absl::StatusOr<gbnf::Automaton> Compiled(std::string_view grammar) {
  return gbnf::Compile(grammar, [](std::string_view text) {
    return text == "<think>" ? std::optional(5) : std::nullopt;
  });
}

// Each byte is a token. Before each, every other byte is tried, as when the vocabulary is masked.
// The matcher limits its own work, so a whole match also shows that the work was small.
bool Matches(Matcher& matcher, std::string_view text) {
  matcher.Restart();
  for (const char byte : text) {
    for (int other = 0; other < 256; ++other) matcher.Next(matcher.current(), other);
    matcher.Accept(0, {&byte, 1});
  }
  return matcher.complete();
}

TEST(Matcher, AlternativesWithACommonStartDoNotMultiplyWithDepth) {
  Matcher matcher(Must(Compiled(R"gbnf(root ::= expr
expr ::= term "+" expr | term "-" expr | term
term ::= atom "*" term | atom "/" term | atom
atom ::= "(" expr ")" | [0-9]+)gbnf")));
  const std::string deep = std::string(2000, '(') + "1+2*3" + std::string(2000, ')');
  EXPECT_TRUE(Matches(matcher, deep + "-4"));
  EXPECT_FALSE(Matches(matcher, deep + ")"));
  EXPECT_TRUE(matcher.has_spare_work());
}

TEST(Matcher, AnEnumOfFiftyThousandValuesIsAPrefixTree) {
  std::string grammar = R"(root ::= "none")";
  for (int i = 0; i < 50'000; ++i) absl::StrAppend(&grammar, R"( | "product-)", i, "\"");
  Matcher matcher(Must(Compiled(grammar)));
  EXPECT_TRUE(Matches(matcher, "product-49999"));
  EXPECT_FALSE(Matches(matcher, "product-50000"));
  EXPECT_TRUE(matcher.has_spare_work());
}

TEST(Matcher, ALongReplyOutlivesTheCacheOfStates) {
  Matcher matcher(Must(Compiled(R"(root ::= "[" root "]" | [a-z]{30000})")));
  const std::string word(30'000, 'a');
  matcher.Accept(0, "[[");
  for (const char& letter : word) matcher.Accept(0, {&letter, 1});
  EXPECT_FALSE(matcher.Allows(0, "a"));
  matcher.Accept(0, "]]");
  EXPECT_TRUE(matcher.complete());
}

TEST(Matcher, OneThatIsTooAmbiguousFailsInsteadOfTakingLong) {
  Matcher matcher(Must(Compiled(R"(root ::= "a" root root root "b"? | "")")));
  EXPECT_TRUE(Matches(matcher, std::string(20, 'a')));
  EXPECT_FALSE(Matches(matcher, std::string(5000, 'a')));
  EXPECT_THAT(ErrorOf(matcher.status()), HasSubstr("too ambiguous"));
}

TEST(Matcher, CharacterClassesHoldExactlyTheirCodePoints) {
  Matcher matcher(Must(Compiled(R"(root ::= [^\x00-\x7E\u07C1-\u0FBE\U00010001-\U0010FFBF])")));
  for (char32_t code = 0; code <= gbnf::kLastCode; code += code < 0x1100 ? 1 : 31) {
    if (code >= 0xD800 && code <= 0xDFFF) continue;
    std::string bytes;
    AppendUtf8(code, bytes);
    ASSERT_EQ(matcher.Allows(0, bytes),
              (code > 0x7E && code < 0x7C1) || (code > 0xFBE && code <= 0x10000) || code > 0x10FFBF)
        << static_cast<int>(code);
  }
  for (const char* broken : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90", "\x80"})
    EXPECT_FALSE(matcher.Allows(0, broken));
}

TEST(Matcher, WholeTokensAreMatchedByIdOrByText) {
  Matcher matcher(Must(Compiled(R"(root ::= <think> !<[7]>* <[7]> "a" | "<think>b")")));
  EXPECT_FALSE(matcher.Allows(6, "x"));
  matcher.Accept(5, "<think>");
  matcher.Accept(6, "b");
  EXPECT_TRUE(matcher.complete());
  matcher.Accept(7, "x");
  EXPECT_TRUE(matcher.Allows(8, "a"));
  EXPECT_FALSE(matcher.Allows(8, "b"));
}

TEST(Gbnf, TakesAFileAsPeopleSaveIt) {
  Matcher matcher(
      Must(Compiled("\xEF\xBB\xBF# A list.\r\nroot ::=\r\n  (my_item # One.\r\n  )* |\r\n "
                    "\"-\"\r\nmy_item ::= \"x\"\r\nmy_item ::= [a\\-]?\r\n")));
  EXPECT_TRUE(Matches(matcher, "a-a"));
  EXPECT_FALSE(Matches(matcher, "x"));
}

TEST(Gbnf, AnErrorGivesItsPosition) {
  std::string huge = "root ::= ";
  for (int i = 0; i < 30; ++i) huge += ".{0,100000}";
  for (const auto& [grammar, error] : std::vector<std::pair<std::string, std::string>>{
           {"root ::= \"é\" item", R"(line 1, column 14: there is no rule named "item")"},
           {"root ::= a\na ::= (\"x\"", "line 2, column 11: expected ), and found the end"},
           {"root = \"x\"", R"(line 1, column 6: expected ::=, and found "=")"},
           {"root ::= \"\\q\"", "line 1, column 11: the escapes are"},
           {"root ::= [a", "expected a closing ]"},
           {"root ::= * \"a\"", "line 1, column 10: expected a text"},
           {"root ::= <other>", "line 1, column 10: the model has no token"},
           {"root ::= \"a\"{100001}", "column 14: this number may be at most 100000"},
           {"root ::= sum\nsum ::= \" \"? (sum \"+\") | \"1\"",
            R"(line 2, column 1: the rule "sum" can start with itself)"},
           {"root ::= " + std::string(300, '('), "nested more than 200 deep"},
           {huge, "too large"},
           {"start ::= \"a\"", "no rule named root"}}) {
    EXPECT_THAT(ErrorOf(Compiled(grammar)), HasSubstr(error));
  }
}

}  // namespace
}  // namespace drover::test
