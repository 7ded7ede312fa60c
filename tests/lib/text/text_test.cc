#include "lib/text/display.h"
#include "lib/text/nearest.h"
#include "lib/text/table.h"
#include "lib/text/utf8.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

TEST(Utf8, EveryCharacterSurvivesWritingAndReading) {
  for (char32_t code = 0; code <= 0x10FFFF; code += code < 0x1000 ? 1 : 97) {
    if (code >= 0xD800 && code <= 0xDFFF) continue;
    std::string bytes;
    AppendUtf8(code, bytes);
    const Utf8Char read = FirstChar(bytes);
    ASSERT_TRUE(read.kind == Utf8Char::kValid && read.size == bytes.size() && read.code == code)
        << +code;
  }
}

TEST(Utf8, BrokenCharactersAreReplaced) {
  EXPECT_EQ(ToValidUtf8("a\xE2\x82"), "a�");
  EXPECT_EQ(ToValidUtf8("\xC0\x80"), "��");
  EXPECT_EQ(ToValidUtf8("\xED\xA0\x80"), "���");
  EXPECT_EQ(ToValidUtf8("\xF4\x90\x80\x80"), "����");
}

TEST(Display, ForeignTextCannotForgeALogLineOrSteerATerminal) {
  EXPECT_EQ(Printable("a\nb\x1b[2J\xFF é"), "a\\nb\\x1b[2J\\xff é");
  EXPECT_EQ(Printable("abcdef", 3), "abc...");
}

TEST(Display, SizesAndTimesAreShort) {
  EXPECT_EQ(FormatBytes(269'060'552), "269.1 MB");
  EXPECT_EQ(HumanDuration(absl::Microseconds(4'267'123)), "4.2s");
  EXPECT_EQ(HumanDuration(-absl::InfiniteDuration()), "0s");
}

TEST(Nearest, FindsTheNameThatWasMeant) {
  const std::vector<std::string> names = {"source", "slots", "context"};
  EXPECT_EQ(Nearest("SLOT", names), "slots");
  EXPECT_EQ(Nearest("contxet", names), "context");
}

TEST(Table, FitsItsWidthWithoutCuttingACell) {
  const std::string name(30, 'n');
  EXPECT_EQ(FormatTable({{"NAME", "N", "WORDS"},
                         {"köln", "1", "alpha beta gamma delta epsilon zeta"},
                         {name, "22", ""}},
                        36),
            "NAME  N   WORDS\n"
            "köln  1   alpha beta gamma delta\n"
            "          epsilon zeta\n" +
                name + "\n      22\n");
}

}  // namespace
}  // namespace drover::test
