#include "worker/llama/base/footprint.h"

#include <ggml-cpp.h>

#include "absl/strings/str_cat.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/models.h"

namespace drover::test {
namespace {

TEST(Footprint, CountsTheSameParametersWhateverTheirType) {
  const TempDir dir;
  const wire::Footprint plain = FootprintOf(TestModel().Write(dir / "f32.gguf"));
  const wire::Footprint packed =
      FootprintOf(TestModel{.type = GGML_TYPE_Q8_0}.Write(dir / "q8.gguf"));
  EXPECT_EQ(packed.parameters(), plain.parameters());
  EXPECT_NEAR(plain.parameters() * sizeof(float), plain.weight_bytes(), 20'000);
}

TEST(Footprint, NamesTheQuantization) {
  const TempDir dir;
  for (const auto& [type, name] : {std::pair(LLAMA_FTYPE_MOSTLY_Q8_0, "Q8_0"),
                                   {LLAMA_FTYPE_MOSTLY_Q4_K_M, "Q4_K_M"},
                                   {LLAMA_FTYPE_MOSTLY_BF16, "BF16"},
                                   {LLAMA_FTYPE_MOSTLY_Q1_0, "Q1_0"},
                                   {LLAMA_FTYPE_GUESSED, ""}}) {
    const gguf_context_ptr file(gguf_init_empty());
    gguf_set_val_str(file.get(), "general.architecture", "llama");
    gguf_set_val_u32(file.get(), "general.file_type", type);
    ASSERT_TRUE(gguf_write_to_file(file.get(), (dir / "m.gguf").c_str(), /*only_meta=*/true));
    EXPECT_EQ(FootprintOf(dir / "m.gguf").quantization(), name);
  }
}

TEST(Footprint, OnlyLayersWithAttentionHaveAKvCache) {
  const TempDir dir;
  const gguf_context_ptr file(gguf_init_empty());
  gguf_set_val_str(file.get(), "general.architecture", "qwen35");
  for (const auto& [key, value] : {std::pair("block_count", 32),
                                   {"embedding_length", 2560},
                                   {"feed_forward_length", 9216},
                                   {"attention.head_count", 16},
                                   {"attention.head_count_kv", 4},
                                   {"attention.key_length", 256},
                                   {"attention.value_length", 256},
                                   {"full_attention_interval", 4},
                                   {"ssm.conv_kernel", 4},
                                   {"ssm.inner_size", 4096},
                                   {"ssm.state_size", 128},
                                   {"ssm.group_count", 16}})
    gguf_set_val_u32(file.get(), absl::StrCat("qwen35.", key).c_str(), value);
  ASSERT_TRUE(gguf_write_to_file(file.get(), (dir / "qwen.gguf").c_str(), false));
  const wire::Footprint qwen = FootprintOf(dir / "qwen.gguf");
  EXPECT_EQ(qwen.kv_bytes_per_token(), 8 * 4 * (256 + 256) * 2);
  EXPECT_EQ(qwen.state_bytes_per_slot(), 24 * (3 * 8192 + 4096 * 128) * 4);
  EXPECT_EQ(qwen.activation_bytes_per_token(), (3 * 9216 + 4 * 2560) * 4);

  const wire::Footprint lfm =
      FootprintOf(TestModel{.architecture = "lfm2"}.Write(dir / "lfm.gguf"));
  EXPECT_EQ(lfm.kv_bytes_per_token(), (64 + 64) * 2);
  EXPECT_EQ(lfm.state_bytes_per_slot(), 2 * 64 * 4);
}

}  // namespace
}  // namespace drover::test
