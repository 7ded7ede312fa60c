#include "worker/import/architectures.h"

#include <algorithm>
#include <array>

#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/bert_architecture.h"
#include "worker/import/bert_tokenizer.h"
#include "worker/import/llama_architecture.h"
#include "worker/import/mapping.h"
#include "worker/import/tokenizer.h"

namespace drover {
namespace {

struct ImportSource {
  const std::filesystem::path& folder;
  const Json& config;
  const std::string& name;
  gguf_context* metadata;
};

// Plans a model that has Llama's tensors. `architecture` is libllama's name for it.
absl::StatusOr<TensorMapper> PlanLlamaAs(const std::string& architecture,
                                         const ImportSource& source) {
  ASSIGN_OR_RETURN(const LlamaShape shape, ReadLlamaShape(source.config));
  DescribeLlama(architecture, shape, source.metadata);
  RETURN_IF_ERROR(WithJsonErrors("the tokenizer's files", [&] {
    return DescribeTokenizer(source.folder, source.config, shape.vocabulary, source.metadata);
  }));
  return [shape](const TensorIndex& stored) { return MapLlamaTensors(shape, stored); };
}

absl::StatusOr<TensorMapper> PlanLlama(const ImportSource& source) {
  return PlanLlamaAs("llama", source);
}

// libllama always leaves RoPE out of every fourth layer, and has neither a sliding window nor
// Llama 3's RoPE scaling for this architecture.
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
  if (!shape.rope_divisors.empty()) return CannotImport("a SmolLM3 with the rope scaling llama3");
  return PlanLlamaAs("smollm3", source);
}

absl::StatusOr<TensorMapper> PlanBert(const ImportSource& source) {
  ASSIGN_OR_RETURN(const BertShape shape, ReadBertShape(source.folder, source.name, source.config));
  DescribeBert(shape, source.metadata);
  RETURN_IF_ERROR(WithJsonErrors("the tokenizer's files", [&] {
    return DescribeBertTokenizer(source.folder, shape.vocabulary, source.metadata);
  }));
  return [shape](const TensorIndex& stored) { return MapBertTensors(shape, stored); };
}

struct Architecture {
  std::string_view name;  // The class in config.json's `architectures`, or else its `model_type`.
  absl::StatusOr<TensorMapper> (*plan)(const ImportSource&);
  std::string_view default_type;
};

// BERT models default to F16: they are small, and at Q8_0 a classifier's probabilities are off by
// hundredths.
constexpr auto kArchitectures = std::to_array<Architecture>({
    {"LlamaForCausalLM", PlanLlama, "Q8_0"},
    {"LLaMAForCausalLM", PlanLlama, "Q8_0"},
    {"llama", PlanLlama, "Q8_0"},
    {"SmolLM3ForCausalLM", PlanSmolLm3, "Q8_0"},
    {"smollm3", PlanSmolLm3, "Q8_0"},
    {"BertModel", PlanBert, "F16"},
    {"BertForMaskedLM", PlanBert, "F16"},
    {"BertForPreTraining", PlanBert, "F16"},
    {"BertForSequenceClassification", PlanBert, "F16"},
    {"DistilBertModel", PlanBert, "F16"},
    {"DistilBertForMaskedLM", PlanBert, "F16"},
    {"DistilBertForPreTraining", PlanBert, "F16"},
    {"DistilBertForSequenceClassification", PlanBert, "F16"},
});

}  // namespace

absl::StatusOr<ArchitecturePlan> PlanArchitecture(const std::filesystem::path& folder,
                                                  const Json& config, gguf_context* metadata) {
  if (!Member(config, "quantization_config").is_null())
    return CannotImport("a model that is already quantized");
  const auto names = MemberOr(config, "architectures", std::vector<std::string>());
  const std::string name =
      names.empty() ? MemberOr<std::string>(config, "model_type", "unknown") : names[0];
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  if (found == kArchitectures.end()) return CannotImport("the architecture " + Quoted(name));
  ASSIGN_OR_RETURN(TensorMapper map_tensors, found->plan({folder, config, name, metadata}));
  return ArchitecturePlan{found->default_type, std::move(map_tensors)};
}

}  // namespace drover
