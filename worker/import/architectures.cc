#include "worker/import/architectures.h"

#include <algorithm>
#include <array>

#include "absl/strings/strip.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/bert_architecture.h"
#include "worker/import/idefics3_architecture.h"
#include "worker/import/llama_architecture.h"
#include "worker/import/mapping.h"
#include "worker/import/pooling.h"
#include "worker/import/sampling_defaults.h"
#include "worker/import/tokenizer.h"

namespace drover {
namespace {

constexpr std::string_view kClassifierSuffix = "ForSequenceClassification";

struct ImportSource {
  const std::filesystem::path& folder;
  const Json& config;
  bool classifies;
  gguf_context* metadata;
};

// Plans a model that has Llama's tensors. `architecture` is libllama's name for it.
absl::StatusOr<TensorMapper> PlanDecoder(const std::string& architecture, LlamaShape shape,
                                         const ImportSource& source) {
  if (architecture != "llama" && !shape.rope_divisors.empty())
    return CannotImport(absl::StrCat("a ", architecture, " model with the rope scaling llama3"));
  if (std::error_code error; std::filesystem::exists(source.folder / "1_Pooling", error)) {
    ASSIGN_OR_RETURN(shape.pooling, ReadPooling(source.folder));
  }
  const bool embeds = shape.pooling != LLAMA_POOLING_TYPE_NONE;
  // The code of such embedding models usually makes attention bidirectional.
  if (!MemberOr(source.config, "is_causal", true) ||
      (embeds && Member(source.config, "auto_map").contains("AutoModel")))
    return CannotImport("a decoder with bidirectional attention or its own model code");
  DescribeLlama(architecture, shape, source.metadata);
  if (!embeds) DescribeSamplingDefaults(source.folder, source.metadata);
  RETURN_IF_ERROR(WithJsonErrors("the tokenizer's files", [&] {
    return DescribeDecoderTokenizer(source.folder, source.config, shape.vocabulary, embeds,
                                    source.metadata);
  }));
  return [shape](const TensorIndex& stored) { return MapLlamaTensors(shape, stored); };
}

absl::StatusOr<TensorMapper> PlanLlama(const ImportSource& source) {
  ASSIGN_OR_RETURN(const LlamaShape shape, ReadLlamaShape(source.config));
  return PlanDecoder("llama", shape, source);
}

// libllama has no sliding window for Mistral or Qwen. In a context that is no longer than the
// window, every token attends to all earlier ones, so the results are still right.
absl::Status LimitContextToWindow(const Json& config, LlamaShape& shape) {
  constexpr std::string_view kKey = "sliding_window";
  if (config.contains(kKey) && Member(config, kKey).is_null()) return absl::OkStatus();
  SizeReader size{config};
  shape.context = std::min(shape.context, size(kKey, 4096, 1 << 30));
  return size.status;
}

absl::StatusOr<TensorMapper> PlanMistral(const ImportSource& source) {
  ASSIGN_OR_RETURN(LlamaShape shape, ReadLlamaShape(source.config));
  RETURN_IF_ERROR(LimitContextToWindow(source.config, shape));
  return PlanDecoder("llama", shape, source);
}

template <int kVersion>
absl::StatusOr<TensorMapper> PlanQwen(const ImportSource& source) {
  ASSIGN_OR_RETURN(LlamaShape shape, ReadLlamaShape(source.config));
  shape.rope_pairs_adjacent = false;
  shape.head_norms = kVersion == 3;
  if (kVersion == 2 && shape.heads * shape.head_size != shape.width)
    return CannotImport("a Qwen 2 whose heads do not add up to its hidden size");
  if (kVersion == 3 && MemberOr(source.config, "attention_bias", false))
    return CannotImport("a Qwen 3 with attention biases");
  if (MemberOr(source.config, "use_sliding_window", false))
    RETURN_IF_ERROR(LimitContextToWindow(source.config, shape));
  return PlanDecoder(absl::StrCat("qwen", kVersion), shape, source);
}

// libllama always leaves RoPE out of every fourth layer, and has no sliding window for this
// architecture.
absl::StatusOr<TensorMapper> PlanSmolLm3(const ImportSource& source) {
  const auto has_rope = MemberOr(source.config, "no_rope_layers", std::vector<int>());
  bool every_fourth =
      !has_rope.empty() || MemberOr(source.config, "no_rope_layer_interval", 4) == 4;
  for (size_t layer = 0; layer < has_rope.size(); ++layer)
    every_fourth = every_fourth && (has_rope[layer] == 0) == (layer % 4 == 3);
  if (!every_fourth)
    return CannotImport("a SmolLM3 that skips RoPE in other than every fourth layer");
  if (MemberOr(source.config, "use_sliding_window", false))
    return CannotImport("a SmolLM3 with a sliding window");
  ASSIGN_OR_RETURN(const LlamaShape shape, ReadLlamaShape(source.config));
  return PlanDecoder("smollm3", shape, source);
}

absl::StatusOr<TensorMapper> PlanIdefics3(const ImportSource& source) {
  const Json text = Idefics3TextConfig(source.config);
  if (const auto type = MemberOr<std::string>(text, "model_type", "llama"); type != "llama")
    return CannotImport("an Idefics3 with a language model of the type " + Quoted(type));
  ASSIGN_OR_RETURN(const TensorMapper map_llama,
                   PlanLlama({source.folder, text, false, source.metadata}));
  return [map_llama](const TensorIndex& stored) { return map_llama(Idefics3TextTensors(stored)); };
}

template <BertFamily kFamily>
absl::StatusOr<TensorMapper> PlanEncoder(const ImportSource& source) {
  ASSIGN_OR_RETURN(BertShape shape,
                   ReadBertShape(source.folder, kFamily, source.classifies, source.config));
  ASSIGN_OR_RETURN(const bool second_has_type, WithJsonErrors("the tokenizer's files", [&] {
                     return DescribeEncoderTokenizer(source.folder, shape.vocabulary,
                                                     source.classifies, source.metadata);
                   }));
  if (!second_has_type) shape.used_token_types = 1;
  DescribeBert(shape, source.metadata);
  return [shape](const TensorIndex& stored) { return MapBertTensors(shape, stored); };
}

struct Architecture {
  // Whether `name` is one of its classes in config.json's `architectures`, or its `model_type`.
  bool Matches(std::string_view name) const {
    if (name == model_type) return true;
    if (!absl::ConsumePrefix(&name, class_prefix)) return false;
    if (plan_projector != nullptr) return name == "ForConditionalGeneration";
    if (!is_encoder) return name == "Model" || name == "ForCausalLM";
    return name == "Model" || name == "ForMaskedLM" || name == "ForPreTraining" ||
           name == kClassifierSuffix;
  }

  std::string_view class_prefix;
  std::string_view model_type;
  absl::StatusOr<TensorMapper> (*plan)(const ImportSource&);
  bool is_encoder = false;
  absl::StatusOr<ProjectorPlan> (*plan_projector)(const std::filesystem::path&,
                                                  const Json&) = nullptr;
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"Llama", "llama", PlanLlama},
    {"LLaMA", "llama", PlanLlama},
    {"Mistral", "mistral", PlanMistral},
    {"Qwen2", "qwen2", PlanQwen<2>},
    {"Qwen3", "qwen3", PlanQwen<3>},
    {"SmolLM3", "smollm3", PlanSmolLm3},
    {"Idefics3", "idefics3", PlanIdefics3, false, PlanIdefics3Projector},
    {"SmolVLM", "smolvlm", PlanIdefics3, false, PlanIdefics3Projector},
    {"Bert", "bert", PlanEncoder<BertFamily::kBert>, true},
    {"DistilBert", "distilbert", PlanEncoder<BertFamily::kDistilBert>, true},
    {"Roberta", "roberta", PlanEncoder<BertFamily::kRoberta>, true},
    {"XLMRoberta", "xlm-roberta", PlanEncoder<BertFamily::kRoberta>, true},
});

}  // namespace

absl::StatusOr<ArchitecturePlan> PlanArchitecture(const std::filesystem::path& folder,
                                                  const Json& config, gguf_context* metadata) {
  if (!Member(config, "quantization_config").is_null())
    return CannotImport("a model that is already quantized");
  const auto names = MemberOr(config, "architectures", std::vector<std::string>());
  const std::string name =
      names.empty() ? MemberOr<std::string>(config, "model_type", "unknown") : names[0];
  const auto* found = std::ranges::find_if(
      kArchitectures, [&](const Architecture& known) { return known.Matches(name); });
  if (found == kArchitectures.end()) return CannotImport("the architecture " + Quoted(name));
  ASSIGN_OR_RETURN(TensorMapper map_tensors,
                   found->plan({folder, config, name.ends_with(kClassifierSuffix), metadata}));
  // Encoders are small, and at Q8_0 a classifier's probabilities are off by hundredths.
  ArchitecturePlan plan{found->is_encoder ? "F16" : "Q8_0", std::move(map_tensors)};
  if (found->plan_projector != nullptr) {
    ASSIGN_OR_RETURN(plan.projector, found->plan_projector(folder, config));
  }
  return plan;
}

}  // namespace drover
