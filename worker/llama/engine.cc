#include "worker/llama/engine.h"

#include <llama-cpp.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/errors/macros.h"
#include "lib/process/cpus.h"
#include "lib/process/proc.h"
#include "lib/text/utf8.h"
#include "worker/kernels/target.h"
#include "worker/llama/base/library.h"
#include "worker/llama/encoder/encoder.h"
#include "worker/llama/model.h"

namespace drover {
namespace {

// The cost model for speculative decoding. The x86 values are fitted to llama-batched-bench, and
// those for Arm and GPUs are guesses. Here `attending` is the cost of as many multiplications in
// attention as the model has weights. CostOf() scales it for the model.
StepCost CostOfKernels(std::string_view kernels) {
  if (kernels.empty()) return {.base = 1.4, .each = 0.15, .max_tokens = 16};
  if (kernels == "off") return {.base = 1, .each = 0.5, .attending = 11, .max_tokens = 16};
  if (kernels == "avx512-vnni") return {.base = 1.05, .each = 0.1, .attending = 0.3};
  if (kernels == "avx512" || kernels == "avx2" || kernels == "neon-dot")
    return {.base = 0.95, .each = 0.21, .attending = 0.5};
  return {.base = 0.65, .each = 0.38, .attending = 0.7};
}

StepCost CostOf(const llama_model* model, std::string_view kernels) {
  StepCost cost = CostOfKernels(kernels);
  // A smaller model steps no faster than one with this many weights.
  const uint64_t weights = std::max<uint64_t>(llama_model_n_params(model), 2'000'000);
  // For each context token, each layer multiplies by one key and one value.
  cost.attending *=
      2.0 * llama_model_n_layer(model) * llama_model_n_embd(model) / static_cast<double>(weights);
  return cost;
}

enum llama_pooling_type PoolingOf(std::string_view setting, std::string_view in_file) {
  if (setting == "mean") return LLAMA_POOLING_TYPE_MEAN;
  if (setting == "cls") return LLAMA_POOLING_TYPE_CLS;
  if (setting == "last") return LLAMA_POOLING_TYPE_LAST;
  int number = 0;
  const bool known =
      absl::SimpleAtoi(in_file, &number) && number > 0 && number <= LLAMA_POOLING_TYPE_RANK;
  return known ? static_cast<enum llama_pooling_type>(number) : LLAMA_POOLING_TYPE_NONE;
}

absl::StatusOr<llama_model_ptr> ReadModel(const std::string& path,
                                          const llama_model_params& params) {
  TakeLlamaError();
  llama_model_ptr model(llama_model_load_from_file(path.c_str(), params));
  if (!model) {
    return absl::InvalidArgumentError(absl::StrCat("cannot load ", path, ": ", TakeLlamaError()));
  }
  if (llama_vocab_type(llama_model_get_vocab(model.get())) == LLAMA_VOCAB_TYPE_NONE) {
    return absl::InvalidArgumentError(absl::StrCat(path, " has no tokenizer"));
  }
  if (llama_model_has_encoder(model.get()) && llama_model_has_decoder(model.get())) {
    return absl::InvalidArgumentError(path +
                                      " is an encoder-decoder model, which Drover does not serve");
  }
  return model;
}

class LlamaEngine final : public Engine {
 public:
  LlamaEngine(ggml_backend_dev_t device, std::string kernels, const wire::Setup& setup)
      : device_(device),
        kernels_(std::move(kernels)),
        threads_(setup.threads() > 0 ? setup.threads() : ComputeThreads(AllowedCpus())),
        pool_(MakeThreadPool(threads_)),
        step_budget_(absl::Milliseconds(setup.step_budget_ms())) {}

  std::string DescribeDevice() const override {
    return ToValidUtf8(
        absl::StrCat(ggml_backend_dev_name(device_), " (",
                     absl::StripAsciiWhitespace(ggml_backend_dev_description(device_)), "), ",
                     threads_, threads_ == 1 ? " thread" : " threads"));
  }

  std::vector<std::string> InstructionSets() const override {
    return OnCpu() ? BuiltInstructionSets() : std::vector<std::string>();
  }

  std::string Kernels() const override { return kernels_; }

  uint64_t DeviceMemory() const override {
    size_t free = 0;
    size_t total = 0;
    ggml_backend_dev_memory(device_, &free, &total);
    return OnCpu() ? WithinCgroupLimit(total) : total;
  }

  bool UsesRam() const override {
    return OnCpu() || ggml_backend_dev_type(device_) == GGML_BACKEND_DEVICE_TYPE_IGPU;
  }

  absl::StatusOr<std::unique_ptr<EngineModel>> Load(const wire::Load& call) override {
    // libllama opens the files by name, so it has read ours only if they are still in place.
    while (true) {
      ASSIGN_OR_RETURN(ModelFiles opened,
                       ModelFiles::Open(call.path(), call.mmproj(), call.digest_folder()));
      const auto files = std::make_shared<ModelFiles>(std::move(opened));
      absl::StatusOr<std::unique_ptr<EngineModel>> model = LoadFrom(files, call);
      if (files->AreInPlace()) return model;
    }
  }

 private:
  absl::StatusOr<std::unique_ptr<EngineModel>> LoadFrom(std::shared_ptr<ModelFiles> files,
                                                        const wire::Load& call) const {
    LoadedModel::Parts parts{.threads = pool_,
                             .files = std::move(files),
                             .slots = call.slots(),
                             .step_budget = step_budget_};
    ASSIGN_OR_RETURN(parts.model, LoadWeights(call.path()));
    const int trained = llama_model_n_ctx_train(parts.model.get());
    parts.context_size = call.context() > 0 ? call.context() : wire::kDefaultContext;
    // The file may have been replaced since the daemon chose the context.
    if (trained > 0) parts.context_size = std::min(parts.context_size, trained);
    const llama_model* model = parts.model.get();
    const std::string architecture = Metadata(model, "general.architecture");
    const enum llama_pooling_type pooling =
        PoolingOf(call.pooling(), Metadata(model, architecture + ".pooling_type"));
    if (pooling == LLAMA_POOLING_TYPE_NONE &&
        Metadata(model, architecture + ".attention.causal") != "false") {
      return MakeGenerator(std::move(parts), call);
    }
    std::unique_ptr<BertHead> head;
    if (pooling == LLAMA_POOLING_TYPE_RANK) {
      if (architecture != "bert") {
        return absl::InvalidArgumentError(
            absl::StrCat(call.path(), " is a reranker or classifier of the architecture ",
                         architecture, ", and Drover serves only those of bert"));
      }
      ASSIGN_OR_RETURN(head, BertHead::Read(call.path()));
    }
    llama_context_params params = llama_context_default_params();
    params.embeddings = true;
    params.kv_unified = true;
    params.pooling_type = head ? LLAMA_POOLING_TYPE_CLS : pooling;
    params.n_seq_max = Encoder::kMaxSequences;
    params.n_ctx = params.n_batch = params.n_ubatch =
        std::max(parts.context_size, Encoder::kMaxSequences);
    RETURN_IF_ERROR(MakeContext(params, parts));
    return std::make_unique<Encoder>(std::move(parts), std::move(head));
  }

  bool OnCpu() const { return ggml_backend_dev_type(device_) == GGML_BACKEND_DEVICE_TYPE_CPU; }
  bool UsesKernels() const { return OnCpu() && kernels_ != "off"; }

  absl::StatusOr<llama_model_ptr> LoadWeights(const std::string& path) const {
    const bool cpu = OnCpu();
    std::array<ggml_backend_dev_t, 2> devices = {cpu ? nullptr : device_, nullptr};
    llama_model_params params = llama_model_default_params();
    params.devices = devices.data();
    params.split_mode = cpu ? LLAMA_SPLIT_MODE_LAYER : LLAMA_SPLIT_MODE_NONE;
    params.n_gpu_layers = cpu ? 0 : -1;
    // Our kernels read the weights as they are in the mapped file, so ggml must not repack them.
    params.use_extra_bufts = !UsesKernels();
    return ReadModel(path, params);
  }

  absl::StatusOr<std::unique_ptr<EngineModel>> MakeGenerator(LoadedModel::Parts parts,
                                                             const wire::Load& call) const {
    llama_context_params params = llama_context_default_params();
    // Give each slot its own KV cells. With a unified KV cache, attention would also scan the cells
    // of the other slots.
    params.kv_unified = false;
    // Do not let sliding-window layers reuse cells: bit-exact attention needs the cells in position
    // order.
    params.swa_full = true;
    params.n_seq_max = parts.slots;
    params.n_ctx = parts.slots * wire::CellsFor(parts.context_size);
    params.n_batch = params.n_ubatch = wire::kMaxBatch;
    if (call.quantized_cache()) params.type_k = params.type_v = GGML_TYPE_Q8_0;
    RETURN_IF_ERROR(MakeContext(params, parts));
    if (llama_get_memory(parts.context.get()) == nullptr) {
      return absl::InvalidArgumentError(
          call.path() + " is an encoder that does not say how it pools; set the model's `pooling`");
    }
    LlamaModel::Tuning tuning{.cache = {call.spare_bytes(), call.checkpoint_bytes()},
                              .on_cpu = OnCpu()};
    if (call.checkpoint_bytes() > 0) tuning.cache_layout = CacheLayout(parts, call);
    if (call.draft()) tuning.draft_cost = CostOf(parts.model.get(), kernels_);
    ASSIGN_OR_RETURN(std::unique_ptr<ImageEncoder> images, LoadImageEncoder(parts, call));
    return std::make_unique<LlamaModel>(std::move(parts), tuning, std::move(images));
  }

  // Null for a model that takes only text. That includes one whose projector nobody named and
  // libmtmd cannot load, though the inspection of its files took it for a vision model.
  absl::StatusOr<std::unique_ptr<ImageEncoder>> LoadImageEncoder(const LoadedModel::Parts& parts,
                                                                 const wire::Load& call) const {
    const std::optional<ProjectorFile>& file = parts.files->projector();
    if (!file) return nullptr;
    auto projector = Projector::Load(*file, parts.model.get(), {threads_, !OnCpu(), UsesKernels()});
    if (projector.ok())
      return std::make_unique<ImageEncoder>(*std::move(projector), *file, call.image_size(),
                                            step_budget_);
    if (!call.mmproj().empty()) return projector.status();
    std::cerr << absl::StrCat("the model is served for text only: ", projector.status().message(),
                              "\n");
    return nullptr;
  }

  // All that decides the format of a saved KV cache, or the numbers in it. libllama saves the
  // number of slots, and some models choose their RoPE scaling by the context size.
  std::string CacheLayout(const LoadedModel::Parts& parts, const wire::Load& call) const {
    return ToValidUtf8(absl::StrCat(parts.files->Fingerprint(), " ", parts.slots, "x",
                                    parts.context_size, call.quantized_cache() ? " q8_0 " : " f16 ",
                                    DROVER_VERSION "/", wire::kVersion, "/", wire::kLlamaBuild, " ",
                                    ggml_backend_reg_name(ggml_backend_dev_backend_reg(device_)),
                                    " ", ggml_backend_dev_description(device_), " ", kernels_, " ",
                                    absl::StrJoin(InstructionSets(), ",")));
  }

  absl::Status MakeContext(llama_context_params params, LoadedModel::Parts& parts) const {
    params.n_threads = params.n_threads_batch = threads_;
    if (UsesKernels()) {
      parts.hook = std::make_unique<kernels::GraphHook>(threads_);
      params.cb_eval = kernels::GraphHook::OnNode;
      params.cb_eval_user_data = parts.hook.get();
    }
    parts.context.reset(llama_init_from_model(parts.model.get(), params));
    if (parts.context) {
      llama_attach_threadpool(parts.context.get(), pool_.get(), nullptr);
      return absl::OkStatus();
    }
    const std::string error = TakeLlamaError();
    // Q8_0 needs flash attention, and heads whose size is a multiple of its block of 32 values.
    if (ggml_is_quantized(params.type_k) && !absl::StrContains(error, "allocate")) {
      return absl::InvalidArgumentError(absl::StrCat("it cannot have a Q8_0 KV cache (", error,
                                                     "); set its `kv_cache` to \"f16\""));
    }
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate the KV cache for ",
                                                     parts.slots, " slots of ", parts.context_size,
                                                     " tokens: ", error));
  }

  ggml_backend_dev_t device_;
  std::string kernels_;  // Empty for a GPU.
  int threads_;
  // Shared by all models, since only one steps at a time.
  std::shared_ptr<ggml_threadpool> pool_;
  absl::Duration step_budget_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> OpenLlamaEngine(const wire::Setup& setup) {
  CaptureLlamaLog(/*to_stderr=*/true);
  ASSIGN_OR_RETURN(ggml_backend_dev_t device, OpenBackend(setup.backend()));
  // libmtmd would take the first GPU.
  setenv("MTMD_BACKEND_DEVICE", ggml_backend_dev_name(device), 1);
  std::string target = ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU ? "off" : "";
  if (!target.empty() && setup.kernels() != "off") {
    ASSIGN_OR_RETURN(target, kernels::UseTarget(setup.kernels()));
    UnloadAccelerators();
  }
  return std::make_unique<LlamaEngine>(device, std::move(target), setup);
}

absl::Status CheckLoadable(const std::string& path) {
  RETURN_IF_ERROR(OpenBackend("CPU").status());
  std::array<ggml_backend_dev_t, 1> no_devices = {};
  llama_model_params params = llama_model_default_params();
  params.devices = no_devices.data();
  params.no_alloc = true;
  params.use_mmap = params.use_extra_bufts = false;
  return ReadModel(path, params).status();
}

}  // namespace drover
