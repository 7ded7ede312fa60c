#include "worker/import/import.h"

#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <future>

#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/cpus.h"
#include "lib/text/display.h"
#include "lib/text/gguf_names.h"
#include "worker/import/advice.h"
#include "worker/import/architectures.h"
#include "worker/llama/base/library.h"

namespace drover {
namespace {

struct ImportType {
  std::string_view name;
  llama_ftype file_type;
  ggml_type main_type;  // Of most matrices.
  // If set, the file is first written as F16, and libllama then quantizes it, choosing a type for
  // each tensor.
  bool mixed = true;
};

constexpr auto kImportTypes = std::to_array<ImportType>({
    {"F32", LLAMA_FTYPE_ALL_F32, GGML_TYPE_F32, false},
    {"F16", LLAMA_FTYPE_MOSTLY_F16, GGML_TYPE_F16, false},
    {"BF16", LLAMA_FTYPE_MOSTLY_BF16, GGML_TYPE_BF16, false},
    {"Q8_0", LLAMA_FTYPE_MOSTLY_Q8_0, GGML_TYPE_Q8_0, false},
    {"Q6_K", LLAMA_FTYPE_MOSTLY_Q6_K, GGML_TYPE_Q6_K},
    {"Q5_K_M", LLAMA_FTYPE_MOSTLY_Q5_K_M, GGML_TYPE_Q5_K},
    {"Q5_K_S", LLAMA_FTYPE_MOSTLY_Q5_K_S, GGML_TYPE_Q5_K},
    {"Q5_1", LLAMA_FTYPE_MOSTLY_Q5_1, GGML_TYPE_Q5_1},
    {"Q5_0", LLAMA_FTYPE_MOSTLY_Q5_0, GGML_TYPE_Q5_0},
    {"Q4_K_M", LLAMA_FTYPE_MOSTLY_Q4_K_M, GGML_TYPE_Q4_K},
    {"Q4_K_S", LLAMA_FTYPE_MOSTLY_Q4_K_S, GGML_TYPE_Q4_K},
    {"Q4_1", LLAMA_FTYPE_MOSTLY_Q4_1, GGML_TYPE_Q4_1},
    {"Q4_0", LLAMA_FTYPE_MOSTLY_Q4_0, GGML_TYPE_Q4_0},
    {"Q3_K_M", LLAMA_FTYPE_MOSTLY_Q3_K_M, GGML_TYPE_Q3_K},
    {"Q2_K", LLAMA_FTYPE_MOSTLY_Q2_K, GGML_TYPE_Q2_K},
});

struct ImportPlan {
  ImportType type;
  gguf_context_ptr metadata;
  ArchitecturePlan architecture;
  std::string_view advice;
};

// Completes an error from CannotImport().
template <typename T>
absl::StatusOr<T> WithAdvice(std::string_view advice, absl::StatusOr<T> result) {
  if (!absl::IsUnimplemented(result.status())) return result;
  return Failure(Reason::kModelInvalid, result.status().message(), ". ", advice);
}

absl::StatusOr<ImportPlan> MakePlan(const std::filesystem::path& folder, const std::string& name) {
  ImportPlan plan{.metadata = gguf_context_ptr(gguf_init_empty())};
  ASSIGN_OR_RETURN(const Json config, ReadJsonFile(folder / "config.json"));
  plan.advice = AdviceFor(config);
  ASSIGN_OR_RETURN(plan.architecture, WithAdvice(plan.advice, WithJsonErrors("config.json", [&] {
                                                   return PlanArchitecture(folder, config,
                                                                           plan.metadata.get());
                                                 })));
  const auto* type = std::ranges::find(
      kImportTypes, name.empty() ? plan.architecture.default_type : name, &ImportType::name);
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

// libllama reports no progress, so this watches the output file grow. The expected size has 20%
// added, because some tensors get a larger type than the main one.
absl::Status Requantize(const std::filesystem::path& from, const std::filesystem::path& to,
                        const ImportType& type, int threads, const ImportProgress& progress) {
  std::future<absl::Status> result = std::async(std::launch::async, [&] {
    llama_model_quantize_params params = llama_model_quantize_default_params();
    params.ftype = type.file_type;
    params.nthread = threads;
    if (llama_model_quantize(from.c_str(), to.c_str(), &params) == 0) return absl::OkStatus();
    return Failure(Reason::kStoreFailed, "cannot write ", to.string(), ": ", TakeLlamaError());
  });
  std::error_code error;
  const uint64_t weights = std::filesystem::file_size(from, error) / sizeof(ggml_fp16_t);
  const uint64_t expected =
      weights * ggml_type_size(type.main_type) / ggml_blck_size(type.main_type) * 6 / 5;
  while (result.wait_for(std::chrono::milliseconds(500)) == std::future_status::timeout) {
    const uint64_t written = std::filesystem::file_size(to, error);
    if (!error && written < expected) progress(written, expected);
  }
  absl::Status status = result.get();
  if (status.ok()) progress(expected, expected);
  return status;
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
  ASSIGN_OR_RETURN(const TensorIndex stored, WithAdvice(plan.advice, ReadSafetensors(folder)));
  ASSIGN_OR_RETURN(const std::vector<OutputTensor> tensors,
                   WithAdvice(plan.advice, plan.architecture.map_tensors(stored)));
  const std::filesystem::path first = plan.type.mixed ? out.string() + ".f16" : out.string();
  const int threads = ComputeThreads(AllowedCpus());
  if (const std::optional<ProjectorPlan>& projector = plan.architecture.projector) {
    ASSIGN_OR_RETURN(const std::vector<OutputTensor> vision,
                     WithAdvice(plan.advice, projector->map_tensors(stored)));
    // An image encoder is small, and loses more than a language model does below eight bits.
    const ggml_type vision_type = plan.type.mixed ? GGML_TYPE_Q8_0 : plan.type.main_type;
    RETURN_IF_ERROR(WriteGguf(projector->metadata.get(), vision, vision_type,
                              out.parent_path() / kStoredProjector, threads, progress));
  }
  absl::Status status =
      WriteGguf(plan.metadata.get(), tensors, plan.type.mixed ? GGML_TYPE_F16 : plan.type.main_type,
                first, threads, progress);
  if (plan.type.mixed) {
    if (status.ok()) status = Requantize(first, out, plan.type, threads, progress);
    std::error_code ignored;
    std::filesystem::remove(first, ignored);
  }
  return status;
}

}  // namespace drover
