#include "worker/import/import.h"

#include "absl/strings/strip.h"
#include "tests/worker/import/importer.h"
#include "worker/import/llama_architecture.h"

namespace drover::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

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

TEST_F(Importer, RecommendsAGgufOnlyIfDroverCouldServeIt) {
  for (const auto& [config, advice] : std::map<std::string, std::string>{
           {R"({"architectures": ["GemmaForCausalLM"]})", "Use a GGUF"},
           {R"({"architectures": ["Gemma3ForConditionalGeneration"]})", "needs its mmproj file"},
           {R"({"architectures": ["ModernBertModel"], "model_type": "modernbert"})", "Use a GGUF"},
           {R"({"model_type": "whisper", "is_encoder_decoder": true})", "use a speech server"},
           {R"({"model_type": "t5", "is_encoder_decoder": true})", "use a decoder-only chat model"},
           {R"({"architectures": ["Qwen3ForSequenceClassification"]})",
            "Use a reranker or classifier"},
           {R"({"architectures": ["MPNetForMaskedLM"], "vocab_size": 9})",
            "Use an embedding model"},
           {R"({"architectures": ["BertForTokenClassification"]})", "use another server"},
           {R"({"architectures": ["ViTModel"]})", "use another server"}}) {
    files = {{"config.json", config}};
    const absl::Status status = Run();
    EXPECT_TRUE(Is(status, Reason::kModelInvalid)) << status;
    EXPECT_THAT(status.message(),
                testing::AllOf(HasSubstr("cannot be imported. "), HasSubstr(advice)));
  }
}

TEST_F(Importer, CopiesTheSamplingDefaultsThatMakeSense) {
  const auto defaults_from = [&](const std::string& content) {
    files["generation_config.json"] = content;
    Must(Run());
    const gguf_context_ptr header = Header();
    std::map<std::string, float> found;
    for (int64_t i = 0; i < gguf_get_n_kv(header.get()); ++i) {
      std::string_view key = gguf_get_key(header.get(), i);
      if (!absl::ConsumePrefix(&key, "general.sampling.")) continue;
      found[std::string(key)] = key == "top_k"
                                    ? static_cast<float>(gguf_get_val_i32(header.get(), i))
                                    : gguf_get_val_f32(header.get(), i);
    }
    return found;
  };
  using testing::Pair;
  EXPECT_THAT(defaults_from(R"({"temperature": 0.5, "top_k": 20, "top_p": 1, "min_p": 0.25,
                                "repetition_penalty": 1.5})"),
              ElementsAre(Pair("min_p", 0.25), Pair("penalty_repeat", 1.5), Pair("temp", 0.5),
                          Pair("top_k", 20), Pair("top_p", 1)));
  EXPECT_THAT(defaults_from(R"({"do_sample": false, "temperature": 0.5, "top_k": 20})"),
              ElementsAre(Pair("temp", 0)));
  EXPECT_THAT(defaults_from(R"({"temperature": "hot", "top_k": -1, "top_p": 2, "min_p": 0})"),
              ElementsAre(Pair("min_p", 0)));
  EXPECT_THAT(defaults_from("{"), testing::IsEmpty());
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
