#include "tests/worker/import/importer.h"
#include "worker/llama/base/normalizers.h"
#include "worker/llama/base/tekken.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using DecoderImport = Importer;

constexpr const char* kQueries = "model.layers.0.self_attn.q_proj.weight";

TEST_F(DecoderImport, Qwen2KeepsItsBiasesAndTheOrderOfItsRows) {
  files = TinyRepository(false, {{"model.layers.0.self_attn.q_proj.bias", {64}},
                                 {"model.layers.0.self_attn.k_proj.bias", {32}},
                                 {"model.layers.0.self_attn.v_proj.bias", {32}}});
  Patch("config.json", R"({"architectures": ["Qwen2ForCausalLM"], "sliding_window": 100})");
  Must(Run());
  EXPECT_EQ(TensorValues("blk.0.attn_q.weight"), SourceValues(kQueries));
  EXPECT_EQ(TensorValues("blk.0.attn_k.bias").size(), 32);
  const Loaded model(out);
  EXPECT_EQ(model->Describe().architecture(), "qwen2");
  EXPECT_EQ(model->Describe().context(), 512);  // The window needs use_sliding_window.
  EXPECT_TRUE(model->Probe().ok());
}

TEST_F(DecoderImport, Qwen3NeedsItsHeadNormsAndEmbedsIfItHasPooling) {
  Patch("config.json", R"({"architectures": ["Qwen3ForCausalLM"]})");
  EXPECT_THAT(ErrorOf(Run()), HasSubstr("lack the tensor model.layers.0.self_attn.q_norm.weight"));
  files["model.safetensors"] =
      TinyRepository(false, {{"model.layers.0.self_attn.q_norm.weight", {16}},
                             {"model.layers.0.self_attn.k_norm.weight", {16}}})
          .at("model.safetensors");
  Must(Run());
  EXPECT_TRUE(Loaded(out)->Probe().ok());

  files["modules.json"] = R"([{"type": "sentence_transformers.models.Pooling"}])";
  files["1_Pooling/config.json"] = R"({"pooling_mode_lasttoken": true})";
  Patch("tokenizer.json", R"({"post_processor": {"special_tokens": {"<s>": {"ids": [1]}},
      "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "<s>"}}]}})");
  Must(Run());
  const wire::ModelDescription embedder = Loaded(out)->Describe();
  EXPECT_EQ(embedder.output(), wire::OUTPUT_EMBEDDING);
  EXPECT_FALSE(embedder.add_bos());
  EXPECT_THAT(embedder.trail_ids(), ElementsAre(1));

  Patch("config.json", R"({"is_causal": false})");
  EXPECT_THAT(ErrorOf(Run()), HasSubstr("bidirectional attention"));
}

TEST_F(DecoderImport, MistralsContextEndsAtItsSlidingWindow) {
  Patch("config.json", R"({"architectures": ["MistralForCausalLM"], "sliding_window": 100})");
  Must(Run());
  EXPECT_NE(TensorValues("blk.0.attn_q.weight"), SourceValues(kQueries));
  EXPECT_EQ(Loaded(out)->Describe().context(), 100);
  absl::StrReplaceAll({{R"("sliding_window":100)", R"("sliding_window":null)"}},
                      &files["config.json"]);
  Must(Run());
  EXPECT_EQ(Loaded(out)->Describe().context(), 512);
}

TEST_F(DecoderImport, MetaspaceAddsNoSpaceBeforeASpaceOrAfterASpecialToken) {
  files = TinyRepository(/*sentence_piece=*/true);
  Must(Run());
  const Loaded model(out);
  constexpr int kSpace = 259;
  constexpr int kA = 260;
  EXPECT_THAT(model.Ids(" a"), ElementsAre(kSpace, kA));
  wire::Tokenize call;
  call.add_pieces()->set_marked_text("a<s>a");
  call.add_pieces()->set_id(2);
  call.add_pieces()->set_text("a");
  EXPECT_THAT(Must(model->Tokenize(call)).ids(), ElementsAre(kSpace, kA, 1, kA, 2, kA));
}

TEST_F(DecoderImport, TextIsComposedOnlyIfTheTokenizerSaysSo) {
  Must(Run());
  EXPECT_EQ(Loaded(out).Ids("e\u0301").size(), 3);
  Patch("tokenizer.json", R"({"normalizer": {"type": "NFC"}})");
  Must(Run());
  EXPECT_THAT(Loaded(out).Ids("e\u0301"), ElementsAre(3 + 0xC3, 3 + 0xA9));
}

TEST_F(DecoderImport, TekkenMustListItsMergesInOrderOfId) {
  const Json split = {
      {"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", Tekken::kWordPattern}}}};
  Json patch;
  patch["pre_tokenizer"]["pretokenizers"] = {split, {{"type", "ByteLevel"}, {"use_regex", false}}};
  Patch("tokenizer.json", patch.dump());
  EXPECT_THAT(ErrorOf(Run()), HasSubstr("merges are not in the order of their ids"));
  Patch("tokenizer.json", R"({"model": {"merges": ["a b", "b c"]}})");
  Must(Run());
  EXPECT_THAT(Loaded(out).Ids("abc aB"), ElementsAre(259, 3 + 'c', 3 + ' ', 3 + 'a', 3 + 'B'));
}

TEST(TekkenWords, KeepTheirCombiningMarks) {
  std::vector<llama_token> ids;
  Tekken({"a", "aa", "aaaa", " कि", " क", "ि"}).Encode("aaaaaaa कि", ids);
  EXPECT_THAT(ids, ElementsAre(2, 1, 0, 3));
}

TEST(Nfc, TakesLinearTimeOnALongRunOfMarks) {
  std::string text = "x";
  for (int i = 0; i < 100'000; ++i) text += "\u0301\u0316";
  EXPECT_EQ(ToNfc(text).size(), text.size());
}

}  // namespace
}  // namespace drover::test
