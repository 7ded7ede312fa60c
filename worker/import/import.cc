#include "worker/import/import.h"

#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "status/failure.h"
#include "status/macros.h"
#include "text/display.h"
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
  LlamaShape shape;
  gguf_context_ptr metadata;
};

absl::StatusOr<ImportPlan> MakePlan(const std::filesystem::path& folder, const std::string& name) {
  const auto* type = std::ranges::find(kImportTypes, name, &ImportType::name);
  if (type == kImportTypes.end()) {
    return Failure(Reason::kModelInvalid, "cannot import as ", Quoted(name), "; the types are ",
                   absl::StrJoin(kImportTypes, ", ", [](std::string* out, const ImportType& known) {
                     out->append(known.name);
                   }));
  }
  ImportPlan plan{.type = *type, .metadata = gguf_context_ptr(gguf_init_empty())};
  ASSIGN_OR_RETURN(const Json config, ReadJsonFile(folder / "config.json"));
  ASSIGN_OR_RETURN(plan.shape,
                   WithJsonErrors("config.json", [&] { return ReadLlamaShape(config); }));
  DescribeLlama(plan.shape, plan.metadata.get());
  gguf_set_val_u32(plan.metadata.get(), "general.file_type", type->file_type);
  gguf_set_val_u32(plan.metadata.get(), "general.quantization_version", GGML_QNT_VERSION);
  RETURN_IF_ERROR(WithJsonErrors("the tokenizer's files", [&] {
    return DescribeTokenizer(folder, config, plan.shape.vocabulary, plan.metadata.get());
  }));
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

absl::Status PlanImport(const std::filesystem::path& folder, const std::string& type) {
  return MakePlan(folder, type).status();
}

absl::Status Import(const std::filesystem::path& folder, const std::string& type,
                    const std::filesystem::path& out, const ImportProgress& progress) {
  ASSIGN_OR_RETURN(const ImportPlan plan, MakePlan(folder, type));
  ASSIGN_OR_RETURN(const TensorIndex stored, ReadSafetensors(folder));
  ASSIGN_OR_RETURN(const std::vector<OutputTensor> tensors, MapLlamaTensors(plan.shape, stored));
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
