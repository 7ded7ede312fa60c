#include "tests/support/images.h"

#include <ggml-cpp.h>
#include <png.h>

#include <array>
#include <random>
#include <span>

#include "absl/strings/str_cat.h"
#include "tests/support/daemon.h"

namespace drover::test {
namespace {

constexpr int kVisionWidth = 32;

void DescribeProjector(const std::string& kind, int width, gguf_context* file) {
  gguf_set_val_str(file, "general.architecture", "clip");
  gguf_set_val_str(file, "clip.projector_type", kind.c_str());
  gguf_set_val_bool(file, "clip.has_vision_encoder", true);
  gguf_set_val_bool(file, "clip.use_gelu", true);
  gguf_set_val_f32(file, "clip.vision.attention.layer_norm_epsilon", 1e-6F);
  const std::array halves = {0.5F, 0.5F, 0.5F};
  for (const char* key : {"clip.vision.image_mean", "clip.vision.image_std"})
    gguf_set_arr_data(file, key, GGUF_TYPE_FLOAT32, halves.data(), halves.size());
  for (const auto& [key, value] : {std::pair("block_count", 1),
                                   {"embedding_length", kVisionWidth},
                                   {"feed_forward_length", 48},
                                   {"attention.head_count", 2},
                                   {"image_size", 32},
                                   {"patch_size", 4},
                                   {"preproc_image_size", 64},
                                   {"projector.scale_factor", 2},
                                   {"projection_dim", width}})
    gguf_set_val_u32(file, absl::StrCat("clip.vision.", key).c_str(), value);
}

}  // namespace

std::string Png(unsigned seed, int width, int height) {
  std::vector<uint8_t> rgb;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const auto colour = std::minstd_rand(1 + 7919 * (seed * 4096 + y / 8 * 64 + x / 8))();
      for (const int shift : {0, 8, 16}) rgb.push_back(colour >> shift);
    }
  }
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  png_image_write_to_memory(&image, file.data(), &size, 0, rgb.data(), 0, nullptr);
  return file.substr(0, size);
}

std::string WriteProjector(const std::string& path, const std::string& kind, int width) {
  const gguf_context_ptr file(gguf_init_empty());
  DescribeProjector(kind, width, file.get());
  const ggml_context_ptr memory(ggml_init({.mem_size = 4 << 20}));
  std::mt19937 random(3);
  // `extents` are innermost first.
  const auto add = [&](const std::string& name, const std::vector<int64_t>& extents) {
    ggml_tensor* tensor = ggml_new_tensor(memory.get(), GGML_TYPE_F32,
                                          static_cast<int>(extents.size()), extents.data());
    const float mean = extents.size() == 1 && name.ends_with("weight") ? 1 : 0;
    for (float& value : std::span(static_cast<float*>(tensor->data), ggml_nelements(tensor)))
      value = std::normal_distribution<float>(mean, 0.2F)(random);
    gguf_add_tensor(file.get(), ggml_set_name(tensor, name.c_str()));
  };
  const auto add_with_bias = [&](const std::string& name, const std::vector<int64_t>& extents) {
    add(name + ".weight", extents);
    add(name + ".bias", {extents.back()});
  };
  for (const char* name : {"v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"})
    add_with_bias(name, {kVisionWidth});
  for (const char* name : {"q", "k", "v", "out"})
    add_with_bias(absl::StrCat("v.blk.0.attn_", name), {kVisionWidth, kVisionWidth});
  add_with_bias("v.blk.0.ffn_up", {kVisionWidth, 48});
  add_with_bias("v.blk.0.ffn_down", {48, kVisionWidth});
  add("v.patch_embd.weight", {4, 4, 3, kVisionWidth});
  constexpr int kMerged = 4 * kVisionWidth;
  if (kind == "qwen2vl_merger") {
    add("v.patch_embd.weight.1", {4, 4, 3, kVisionWidth});
    add_with_bias("mm.0", {kMerged, kMerged});
    add_with_bias("mm.2", {kMerged, width});
  } else {
    add("v.position_embd.weight", {kVisionWidth, 64});
  }
  if (kind == "idefics3") add("mm.model.fc.weight", {kMerged, width});
  if (kind == "gemma3") {
    add("mm.input_projection.weight", {width, kVisionWidth});
    add("mm.soft_emb_norm.weight", {kVisionWidth});
  }
  if (!gguf_write_to_file(file.get(), path.c_str(), false))
    throw std::runtime_error("cannot write " + path);
  return path;
}

TestModel VisionModel() {
  return {.chat_template =
              "{% for m in messages %}<|im_start|>{{ m.role }}\n"
              "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
              "{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}{% endif %}"
              "<|im_end|>\n{% endfor %}<|im_start|>assistant{{ '\\n' }}",
          .controls = {"<image>", "<fake_token_around_image>", "<global-img>"}};
}

v1::StreamChatRequest AskAbout(const std::string& image, const std::string& text, int max_tokens) {
  v1::StreamChatRequest request = Ask("", max_tokens);
  request.mutable_messages(0)->add_parts()->mutable_image()->set_data(image);
  request.mutable_messages(0)->add_parts()->set_text(text);
  request.mutable_sampling()->set_ignore_eos(true);
  request.mutable_sampling()->set_logprobs(true);
  return request;
}

}  // namespace drover::test
