#include "lib/text/display.h"
#include "lib/text/gguf_names.h"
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

TEST(GgufNames, AProjectorGoesOnlyWithItsOwnModel) {
  const auto chosen = [](const std::vector<std::string>& files, bool any_name = false) {
    const std::optional<size_t> index = ChooseProjector(files[0], files, any_name);
    return index ? files[*index] : "";
  };
  EXPECT_EQ(chosen({"gemma-3-4b-it-UD-Q4_K_XL.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf",
                    "gemma-3-4b-it-Q8_0.gguf"}),
            "mmproj-F16.gguf");
  EXPECT_EQ(chosen({"Eye-2B-Q4_K_M.gguf", "mmproj-Eye-2B-f16.gguf", "mmproj-Eye-2B-Q8_0.gguf"}),
            "mmproj-Eye-2B-Q8_0.gguf");
  EXPECT_EQ(chosen({"Eye-2B-f16.gguf", "mmproj-Eye-2B-f16.gguf", "mmproj-Eye-2B-Q8_0.gguf"}),
            "mmproj-Eye-2B-f16.gguf");
  EXPECT_EQ(chosen({"eye.i1-IQ4_XS.GGUF", "Eye.mmproj-fp16.gguf", "text.gguf"}),
            "Eye.mmproj-fp16.gguf");
  EXPECT_EQ(chosen({"eye_q4_0-00001-of-00002.gguf", "eye_q4_0-00002-of-00002.gguf",
                    "mmproj-model-f16.gguf"}),
            "mmproj-model-f16.gguf");
  EXPECT_EQ(chosen({"text-Q4_K_M.gguf", "eye-Q4_K_M.gguf", "mmproj-F16.gguf"}), "");
  EXPECT_EQ(chosen({"eye-7B.gguf", "mmproj-eye-2B.gguf"}), "");
  EXPECT_EQ(chosen({"eye-7B.gguf", "mmproj-eye.gguf"}, /*any_name=*/true), "mmproj-eye.gguf");
  EXPECT_EQ(chosen({"mmproj-test.gguf"}), "");
}

}  // namespace
}  // namespace drover::test
