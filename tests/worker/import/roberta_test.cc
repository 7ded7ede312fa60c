#include "tests/worker/import/importer.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class RobertaImport : public Importer {
 protected:
  RobertaImport() { files = TinyXlmRoberta(); }

  std::vector<std::string> Pieces(const std::string& text, bool parse_special = false) const {
    wire::Tokenize call;
    call.set_want_pieces(true);
    wire::Piece& piece = *call.add_pieces();
    *(parse_special ? piece.mutable_marked_text() : piece.mutable_text()) = text;
    const wire::TokenIds ids = Must(Loaded(out)->Tokenize(call));
    return {ids.pieces().begin(), ids.pieces().end()};
  }
};

TEST_F(RobertaImport, SkipsThePositionsUpToThePaddingId) {
  Must(Run());
  std::vector<float> positions = SourceValues("roberta.embeddings.position_embeddings.weight");
  positions.erase(positions.begin(), positions.begin() + 64);
  EXPECT_EQ(TensorValues("position_embd.weight"), positions);
  EXPECT_EQ(Loaded(out)->Describe().context(), 32);
  Patch("config.json", R"({"pad_token_id": 33})");
  EXPECT_THAT(ErrorOf(Run()), HasSubstr("pad_token_id 33 leaves none of the 34 positions"));
}

TEST_F(RobertaImport, JoinsAPairWithTwoEndTokensAndOneTokenType) {
  Must(Run());
  EXPECT_EQ(TensorValues("token_types.weight").size(), 32);
  const Loaded model(out);
  const wire::ModelDescription description = model->Describe();
  EXPECT_EQ(description.output(), wire::OUTPUT_SCORE);
  EXPECT_TRUE(description.add_bos());
  EXPECT_EQ(description.bos_id(), 0);
  EXPECT_THAT(description.between_ids(), ElementsAre(2, 2));
  EXPECT_THAT(description.trail_ids(), ElementsAre(2));
  EXPECT_TRUE(model->Probe().ok());
}

TEST_F(RobertaImport, TakesAByteLevelTokenizer) {
  files["tokenizer.json"] = R"({"pre_tokenizer": {"type": "ByteLevel"},
      "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
      "model": {"vocab": {"<s>": 0, "</s>": 1, "a": 2, "Ġ": 3, "Ġa": 4, "Ċ": 5}, "merges": ["Ġ a"]}})";
  Must(Run());
  EXPECT_THAT(Loaded(out).Ids("a a"), ElementsAre(2, 4));
  EXPECT_THAT(Loaded(out)->Describe().between_ids(), ElementsAre(1, 1));
}

TEST_F(RobertaImport, UnigramNormalizesAndTakesTheBestCutRatherThanTheLongest) {
  Must(Run());
  EXPECT_THAT(Pieces("\tAb \u2003a "), ElementsAre(" ", "ab", " a"));
  EXPECT_THAT(Pieces("a東京b"), ElementsAre(" a", "<unk>", "b"));
  EXPECT_THAT(Pieces(" "), testing::IsEmpty());
}

TEST_F(RobertaImport, TextThatSpellsASpecialTokenStaysText) {
  Must(Run());
  EXPECT_THAT(Pieces("a<s>"), ElementsAre(" a", "<", "s", ">"));
  EXPECT_THAT(Pieces("a<s>a", /*parse_special=*/true), ElementsAre(" a", "<s>", " a"));
}

TEST_F(RobertaImport, KeepsATrailingSpaceIfTheTokenizerDoes) {
  Patch("tokenizer.json", R"({"pre_tokenizer": {"type": "Metaspace", "pretokenizers": null},
      "normalizer": {"normalizers": [{"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}]}})");
  Must(Run());
  EXPECT_THAT(Pieces("  a  a  "), ElementsAre(" a", " a", " "));
}

TEST_F(RobertaImport, RefusesATokenizerThatItWouldNotReproduce) {
  for (const auto& [patch, error] : std::map<std::string, std::string>{
           {R"({"normalizer": {"type": "Lowercase"}})", "Lowercase"},
           {R"({"normalizer": {"precompiled_charsmap": "AAAA"}})", "charsmap that is damaged"},
           {R"({"model": {"byte_fallback": true}})", "byte fallback"},
           {R"({"model": {"unk_id": 99}})", "without an unknown token"},
           {R"({"post_processor": null})", "one special token on each side"},
           {R"({"post_processor": {"sep": ["</s>", 64]}})", "adds the id 64"}}) {
    files = TinyXlmRoberta();
    Patch("tokenizer.json", patch);
    EXPECT_THAT(ErrorOf(Run()), HasSubstr(error));
  }
}

}  // namespace
}  // namespace drover::test
