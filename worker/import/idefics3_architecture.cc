#include "worker/import/idefics3_architecture.h"

#include <array>

#include "absl/strings/str_replace.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "proto/images.h"
#include "worker/import/mapping.h"

namespace drover {
namespace {

struct SiglipShape {
  int layers = 0;
  int width = 0;
  int feed_forward = 0;
  int heads = 0;
  int tile = 0;
  int patch = 0;
  int merge = 0;  // This many patches in each direction make one token.
  int text_width = 0;
};

bool IsProjectorTensor(std::string_view name) {
  return name.starts_with("model.vision_model.") || name.starts_with("model.connector.");
}

std::vector<TensorRule> SiglipRules(const SiglipShape& s) {
  const int64_t across = s.tile / s.patch;
  std::vector<TensorRule> rules = {
      {"model.connector.modality_projection.proj.weight",
       "mm.model.fc.weight",
       {s.text_width, int64_t{s.width} * s.merge * s.merge}},
      {.from = "model.vision_model.embeddings.position_embedding.weight",
       .to = "v.position_embd.weight",
       .shape = {across * across, s.width},
       .exact = true}};
  const auto add = [&](const std::string& from, const std::string& to,
                       const std::vector<int64_t>& shape) {
    rules.push_back({"model.vision_model." + from + ".weight", "v." + to + ".weight", shape});
    rules.push_back({"model.vision_model." + from + ".bias", "v." + to + ".bias", {shape[0]}});
  };
  add("embeddings.patch_embedding", "patch_embd", {s.width, 3, s.patch, s.patch});
  add("post_layernorm", "post_ln", {s.width});
  const std::vector<TensorRule> layer = {{"layer_norm1", "ln1", {s.width}},
                                         {"self_attn.q_proj", "attn_q", {s.width, s.width}},
                                         {"self_attn.k_proj", "attn_k", {s.width, s.width}},
                                         {"self_attn.v_proj", "attn_v", {s.width, s.width}},
                                         {"self_attn.out_proj", "attn_out", {s.width, s.width}},
                                         {"layer_norm2", "ln2", {s.width}},
                                         {"mlp.fc1", "ffn_up", {s.feed_forward, s.width}},
                                         {"mlp.fc2", "ffn_down", {s.width, s.feed_forward}}};
  for (int i = 0; i < s.layers; ++i) {
    for (const TensorRule& rule : layer)
      add(absl::StrCat("encoder.layers.", i, ".", rule.from), absl::StrCat("blk.", i, ".", rule.to),
          rule.shape);
  }
  return rules;
}

absl::StatusOr<SiglipShape> ReadSiglipShape(const Json& config) {
  const Json& vision = Member(config, "vision_config");
  if (const auto act = MemberOr<std::string>(vision, "hidden_act", "gelu_pytorch_tanh");
      act != "gelu_pytorch_tanh")
    return CannotImport("an image encoder with the activation " + Quoted(act));
  const Json text = Idefics3TextConfig(config);
  SizeReader size{vision};
  SizeReader outer{config};
  SizeReader text_size{text};
  const SiglipShape shape{.layers = size("num_hidden_layers", 12, 512),
                          .width = size("hidden_size", 1152, 1 << 16),
                          .feed_forward = size("intermediate_size", 3072, 1 << 16),
                          .heads = size("num_attention_heads", 16, 4096),
                          .tile = size("image_size", 224, kMaxImageSize),
                          .patch = size("patch_size", 32, 256),
                          .merge = outer("scale_factor", 2, 16),
                          .text_width = text_size("hidden_size", 0, 1 << 20)};
  for (const SizeReader* reader : {&size, &outer, &text_size}) RETURN_IF_ERROR(reader->status);
  if (shape.merge < 2 || shape.tile % (shape.patch * shape.merge) != 0 ||
      shape.width % shape.heads != 0)
    return CannotImport("an image encoder whose patches or heads do not add up to its size");
  return shape;
}

absl::Status DescribePreprocessing(const Json& settings, int tile, gguf_context* metadata) {
  const auto side = [&](std::string_view key, int fallback) {
    return MemberOr(Member(settings, key), "longest_edge", fallback);
  };
  const int size = MemberOr(settings, "do_image_splitting", true) ? side("size", 4 * tile) : tile;
  if (side("max_image_size", tile) != tile || size < tile || size > kMaxImageSize ||
      size % tile != 0)
    return CannotImport("an image processor whose sizes are not whole tiles of its encoder");
  gguf_set_val_u32(metadata, "clip.vision.preproc_image_size", size);
  for (const std::string key : {"image_mean", "image_std"}) {
    const auto values = MemberOr(settings, key, std::array{0.5F, 0.5F, 0.5F});
    gguf_set_arr_data(metadata, ("clip.vision." + key).c_str(), GGUF_TYPE_FLOAT32, values.data(),
                      values.size());
  }
  return absl::OkStatus();
}

}  // namespace

Json Idefics3TextConfig(const Json& config) {
  // `transformers` leaves out the values that are LlamaConfig's defaults.
  Json text = {{"vocab_size", 32000},
               {"hidden_size", 4096},
               {"intermediate_size", 11008},
               {"num_hidden_layers", 32},
               {"num_attention_heads", 32},
               {"tie_word_embeddings", MemberOr(config, "tie_word_embeddings", false)}};
  text.update(config.at("text_config"));
  return text;
}

TensorIndex Idefics3TextTensors(const TensorIndex& stored) {
  TensorIndex text;
  for (const auto& [name, tensor] : stored) {
    if (!IsProjectorTensor(name))
      text.emplace(absl::StrReplaceAll(name, {{"model.text_model.", "model."}}), tensor);
  }
  return text;
}

absl::StatusOr<ProjectorPlan> PlanIdefics3Projector(const std::filesystem::path& folder,
                                                    const Json& config) {
  ASSIGN_OR_RETURN(const SiglipShape shape, ReadSiglipShape(config));
  ASSIGN_OR_RETURN(const Json settings, ReadJsonFile(folder / "preprocessor_config.json"));
  ProjectorPlan plan{gguf_context_ptr(gguf_init_empty()), [shape](TensorIndex stored) {
                       std::erase_if(stored,
                                     [](const auto& one) { return !IsProjectorTensor(one.first); });
                       return MapTensors(SiglipRules(shape), stored, {});
                     }};
  gguf_context* metadata = plan.metadata.get();
  RETURN_IF_ERROR(WithJsonErrors("preprocessor_config.json", [&] {
    return DescribePreprocessing(settings, shape.tile, metadata);
  }));
  gguf_set_val_str(metadata, "general.architecture", "clip");
  gguf_set_val_str(metadata, "clip.projector_type", "idefics3");
  gguf_set_val_bool(metadata, "clip.has_vision_encoder", true);
  gguf_set_val_bool(metadata, "clip.use_gelu", true);
  gguf_set_val_f32(metadata, "clip.vision.attention.layer_norm_epsilon",
                   MemberOr(Member(config, "vision_config"), "layer_norm_eps", 1e-6F));
  for (const auto& [key, value] : {std::pair("block_count", shape.layers),
                                   {"embedding_length", shape.width},
                                   {"feed_forward_length", shape.feed_forward},
                                   {"attention.head_count", shape.heads},
                                   {"image_size", shape.tile},
                                   {"patch_size", shape.patch},
                                   {"projector.scale_factor", shape.merge},
                                   {"projection_dim", shape.text_width}})
    gguf_set_val_u32(metadata, absl::StrCat("clip.vision.", key).c_str(), value);
  return plan;
}

}  // namespace drover
