#include "worker/import/import.h"

#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "status/failure.h"
#include "status/macros.h"
#include "text/display.h"
#include "worker/import/bert_architecture.h"
#include "worker/import/bert_tokenizer.h"
#include "worker/import/gguf_writer.h"
#include "worker/import/json_file.h"
#include "worker/import/llama_architecture.h"
#include "worker/import/safetensors.h"
#include "worker/import/tokenizer.h"
#include "worker/llama/library.h"

namespace drover {
namespace {

struct ImportType {
  std::string_view name;
  llama_ftype file_type;
  // What is written first. The mixed types are then made from that by libllama.
  ggml_type written;
  bool mixed = true;
};

constexpr auto kImportTypes = std::to_array<ImportType>({
    {"F32", LLAMA_FTYPE_ALL_F32, GGML_TYPE_F32, false},
    {"F16", LLAMA_FTYPE_MOSTLY_F16, GGML_TYPE_F16, false},
    {"BF16", LLAMA_FTYPE_MOSTLY_BF16, GGML_TYPE_BF16, false},
    {"Q8_0", LLAMA_FTYPE_MOSTLY_Q8_0, GGML_TYPE_Q8_0, false},
    {"Q6_K", LLAMA_FTYPE_MOSTLY_Q6_K, GGML_TYPE_F16},
    {"Q5_K_M", LLAMA_FTYPE_MOSTLY_Q5_K_M, GGML_TYPE_F16},
    {"Q5_K_S", LLAMA_FTYPE_MOSTLY_Q5_K_S, GGML_TYPE_F16},
    {"Q5_1", LLAMA_FTYPE_MOSTLY_Q5_1, GGML_TYPE_F16},
    {"Q5_0", LLAMA_FTYPE_MOSTLY_Q5_0, GGML_TYPE_F16},
    {"Q4_K_M", LLAMA_FTYPE_MOSTLY_Q4_K_M, GGML_TYPE_F16},
    {"Q4_K_S", LLAMA_FTYPE_MOSTLY_Q4_K_S, GGML_TYPE_F16},
    {"Q4_1", LLAMA_FTYPE_MOSTLY_Q4_1, GGML_TYPE_F16},
    {"Q4_0", LLAMA_FTYPE_MOSTLY_Q4_0, GGML_TYPE_F16},
    {"Q3_K_M", LLAMA_FTYPE_MOSTLY_Q3_K_M, GGML_TYPE_F16},
    {"Q2_K", LLAMA_FTYPE_MOSTLY_Q2_K, GGML_TYPE_F16},
});

struct ImportPlan {
  ImportType type;
  gguf_context_ptr metadata;
  std::string default_type = "Q8_0";
  std::function<absl::StatusOr<std::vector<OutputTensor>>(const TensorIndex&)> map_tensors;
};

// Throws Json::exception for a value of the wrong type.
absl::Status PlanArchitecture(const std::filesystem::path& folder, const Json& config,
                              ImportPlan& plan) {
  if (!Member(config, "quantization_config").is_null())
    return CannotImport("a model that is already quantized");
  const auto names = MemberOr(config, "architectures", std::vector<std::string>());
  const std::string name =
      names.empty() ? MemberOr<std::string>(config, "model_type", "unknown") : names[0];
  gguf_context* metadata = plan.metadata.get();
  if (name == "LlamaForCausalLM" || name == "LLaMAForCausalLM" || name == "llama") {
    ASSIGN_OR_RETURN(const LlamaShape shape, ReadLlamaShape(config));
    DescribeLlama(shape, metadata);
    plan.map_tensors = [shape](const TensorIndex& stored) {
      return MapLlamaTensors(shape, stored);
    };
    return WithJsonErrors("the tokenizer's files", [&] {
      return DescribeTokenizer(folder, config, shape.vocabulary, metadata);
    });
  }
  ASSIGN_OR_RETURN(const BertShape shape, ReadBertShape(folder, name, config));
  DescribeBert(shape, metadata);
  // These are small, and at Q8_0 a classifier's probabilities are off by hundredths.
  plan.default_type = "F16";
  plan.map_tensors = [shape](const TensorIndex& stored) { return MapBertTensors(shape, stored); };
  return WithJsonErrors("the tokenizer's files",
                        [&] { return DescribeBertTokenizer(folder, shape.vocabulary, metadata); });
}

absl::StatusOr<ImportPlan> MakePlan(const std::filesystem::path& folder, const std::string& name) {
  ImportPlan plan{.metadata = gguf_context_ptr(gguf_init_empty())};
  ASSIGN_OR_RETURN(const Json config, ReadJsonFile(folder / "config.json"));
  RETURN_IF_ERROR(
      WithJsonErrors("config.json", [&] { return PlanArchitecture(folder, config, plan); }));
  const auto* type =
      std::ranges::find(kImportTypes, name.empty() ? plan.default_type : name, &ImportType::name);
  if (type == kImportTypes.end()) {
    return Failure(Reason::kModelInvalid, "cannot import as ", Quoted(name), "; the types are ",
                   absl::StrJoin(kImportTypes, ", ", [](std::string* out, const ImportType& known) {
                     out->append(known.name);
                   }));
  }
  plan.type = *type;
  gguf_set_val_u32(plan.metadata.get(), "general.file_type", type->file_type);
  gguf_set_val_u32(plan.metadata.get(), "general.quantization_version", GGML_QNT_VERSION);
  return plan;
}

absl::Status Requantize(const std::filesystem::path& from, const std::filesystem::path& to,
                        llama_ftype file_type) {
  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = file_type;
  TakeLlamaError();
  if (llama_model_quantize(from.c_str(), to.c_str(), &params) == 0) return absl::OkStatus();
  return Failure(Reason::kStoreFailed, "cannot write ", to.string(), ": ", TakeLlamaError());
}

}  // namespace

absl::StatusOr<std::string> PlanImport(const std::filesystem::path& folder,
                                       const std::string& type) {
  ASSIGN_OR_RETURN(const ImportPlan plan, MakePlan(folder, type));
  return std::string(plan.type.name);
}

absl::Status Import(const std::filesystem::path& folder, const std::string& type,
                    const std::filesystem::path& out, const ImportProgress& progress) {
  ASSIGN_OR_RETURN(const ImportPlan plan, MakePlan(folder, type));
  ASSIGN_OR_RETURN(const TensorIndex stored, ReadSafetensors(folder));
  ASSIGN_OR_RETURN(const std::vector<OutputTensor> tensors, plan.map_tensors(stored));
  const std::filesystem::path first = plan.type.mixed ? out.string() + ".f16" : out.string();
  absl::Status status = WriteGguf(plan.metadata.get(), tensors, plan.type.written, first, progress);
  if (plan.type.mixed) {
    if (status.ok()) status = Requantize(first, out, plan.type.file_type);
    std::error_code ignored;
    std::filesystem::remove(first, ignored);
  }
  return status;
}

}  // namespace drover
