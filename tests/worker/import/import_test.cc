#include "worker/import/import.h"

#include "absl/strings/str_replace.h"
#include "tests/support/files.h"
#include "tests/support/models.h"
#include "tests/worker/llama/loaded.h"
#include "worker/import/llama_architecture.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Importer : public testing::Test {
 protected:
  absl::Status Run(const std::string& type = "F32") {
    for (const auto& [name, content] : files) dir.Write("in/" + name, content);
    return Import(dir / "in", type, out, [](uint64_t, uint64_t) {});
  }

  std::string ErrorAfter(const std::string& file, std::string_view from, std::string_view to) {
    files = TinyRepository();
    EXPECT_GT(absl::StrReplaceAll({{from, to}}, &files[file]), 0) << from;
    return ErrorOf(Run());
  }

  TempDir dir;
  std::string out = dir / "out.gguf";
  std::map<std::string, std::string> files = TinyRepository();
};

TEST_F(Importer, MakesAModelThatRunsInEveryKindOfType) {
  for (const char* type : {"F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K_M"}) {
    Must(Run(type));
    const Loaded model(out);
    EXPECT_TRUE(model->Probe().ok()) << type;
    EXPECT_EQ(model->Describe().chat_template(), "{{ messages[0].content }}");
    EXPECT_EQ(model->Describe().eos_id(), 2);
    EXPECT_THAT(model.Ids("abc"), ElementsAre(3 + 'a', 260));
  }
}

TEST_F(Importer, MakesASmolLm3UnlessLibllamaWouldRunItWrongly) {
  const std::string smol = R"(SmolLM3ForCausalLM"], )";
  EXPECT_EQ(
      ErrorAfter("config.json", R"(LlamaForCausalLM"], )", smol + R"("no_rope_layers": [1],)"),
      "(no error)");
  const Loaded model(out);
  EXPECT_EQ(model->Describe().architecture(), "smollm3");
  EXPECT_TRUE(model->Probe().ok());
  EXPECT_THAT(
      ErrorAfter("config.json", R"(LlamaForCausalLM"], )", smol + R"("no_rope_layers": [0],)"),
      HasSubstr("skips RoPE in other than every fourth layer"));
  EXPECT_THAT(
      ErrorAfter("config.json", R"(LlamaForCausalLM"], )", smol + R"("use_sliding_window": true,)"),
      HasSubstr("with a sliding window"));
}

TEST_F(Importer, KeepsASentencePieceTokenizersOrderOfMerges) {
  files = TinyRepository(/*sentence_piece=*/true);
  Must(Run());
  EXPECT_THAT(Loaded(out).Ids("abc!"), ElementsAre(259, 260, 264, 3 + '!'));
}

TEST_F(Importer, ReadsShardsAndATemplateFileWithABom) {
  files["model-00001-of-00001.safetensors"] = files.extract("model.safetensors").mapped();
  files["model.safetensors.index.json"] =
      R"({"weight_map": {"x": "model-00001-of-00001.safetensors"}})";
  files["chat_template.jinja"] = "\xEF\xBB\xBFown";
  files["additional_chat_templates/tool_use.jinja"] = "tools";
  Must(Run());
  EXPECT_EQ(Loaded(out)->Describe().chat_template(), "own");
  EXPECT_EQ(Loaded(out)->Describe().tool_template(), "tools");
}

TEST_F(Importer, RefusesByNameWhatItCannotMap) {
  EXPECT_THAT(ErrorOf(Run("Q9")), HasSubstr("cannot import as \"Q9\"; the types are F32, F16"));
  EXPECT_THAT(ErrorAfter("config.json", "LlamaFor", "GemmaFor"),
              HasSubstr("architecture \"GemmaForCausalLM\""));
  EXPECT_THAT(ErrorAfter("config.json", "null", R"({"type": "dynamic"})"),
              HasSubstr("rope scaling \"dynamic\""));
  EXPECT_THAT(ErrorAfter("tokenizer.json", "ByteLevel", "Whitespace"),
              HasSubstr("pre-tokenizer \"Whitespace\""));
}

TEST_F(Importer, NamesWhatIsWrongWithDamagedFiles) {
  EXPECT_THAT(ErrorAfter("config.json", "96", "128"),
              HasSubstr("is 96x64, but config.json says 128x64"));
  EXPECT_THAT(ErrorAfter("config.json", "288", "\"many\""), HasSubstr("cannot read config.json"));
  EXPECT_THAT(ErrorAfter("config.json", "288", "9"), HasSubstr("vocab_size is 9"));
  EXPECT_THAT(ErrorAfter("config.json", "true", "false"),
              HasSubstr("lack the tensor lm_head.weight"));
  files = TinyRepository();
  files["model.safetensors"].resize(50'000);
  EXPECT_THAT(ErrorOf(Run()), HasSubstr("model.safetensors is truncated"));
}

TEST(Rope, Llama3ScalingSlowsOnlyTheLowFrequencies) {
  Json config = Json::parse(TinyRepository().at("config.json"));
  config["rope_scaling"] = {{"rope_type", "llama3"}, {"factor", 32}, {"rope_theta", 500'000}};
  // The fifth period is 2π·500000^(1/2) = 4443 tokens, which is 28% of the way from slowed to kept.
  EXPECT_THAT(Must(ReadLlamaShape(config)).rope_divisors,
              ElementsAre(1, 1, 1, 1, testing::FloatNear(3.292, 0.001), 32, 32, 32));
}

}  // namespace
}  // namespace drover::test
