#include "worker/llama/engine.h"

#include <llama-cpp.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "process/cpus.h"
#include "status/macros.h"
#include "text/utf8.h"
#include "worker/llama/gguf_file.h"
#include "worker/llama/library.h"
#include "worker/llama/model.h"

namespace drover {
namespace {

constexpr int kDefaultContext = 4096;

class LlamaEngine final : public Engine {
 public:
  LlamaEngine(ggml_backend_dev_t device, const wire::Setup& setup)
      : device_(device),
        threads_(setup.threads() > 0 ? setup.threads() : ComputeThreads(AllowedCpus())),
        step_budget_(absl::Milliseconds(setup.step_budget_ms())) {}

  std::string DescribeDevice() const override {
    return ToValidUtf8(
        absl::StrCat(ggml_backend_dev_name(device_), " (",
                     absl::StripAsciiWhitespace(ggml_backend_dev_description(device_)), "), ",
                     threads_, threads_ == 1 ? " thread" : " threads"));
  }

  absl::StatusOr<std::unique_ptr<EngineModel>> Load(const wire::Load& call) override {
    RETURN_IF_ERROR(CheckGgufFile(call.path()));
    LlamaModel::Parts parts{.fingerprint = FileFingerprint(call.path()),
                            .slots = call.slots(),
                            .step_budget = step_budget_};
    ASSIGN_OR_RETURN(parts.model, LoadWeights(call.path()));
    const int trained = llama_model_n_ctx_train(parts.model.get());
    if (trained > 0 && call.context() > trained) {
      return absl::InvalidArgumentError(absl::StrCat("a context of ", call.context(),
                                                     " is more than the ", trained, " tokens of ",
                                                     call.path()));
    }
    parts.context_size = call.context() > 0 ? call.context()
                         : trained > 0      ? std::min(trained, kDefaultContext)
                                            : kDefaultContext;
    ASSIGN_OR_RETURN(parts.context, MakeContext(parts));
    if (llama_get_memory(parts.context.get()) == nullptr ||
        llama_model_has_encoder(parts.model.get()) ||
        llama_pooling_type(parts.context.get()) != LLAMA_POOLING_TYPE_NONE) {
      return absl::InvalidArgumentError(absl::StrCat(
          call.path(),
          " is an embedding or encoder model, and Drover serves only decoders that generate text"));
    }
    return std::make_unique<LlamaModel>(std::move(parts));
  }

 private:
  absl::StatusOr<llama_model_ptr> LoadWeights(const std::string& path) const {
    const bool cpu = ggml_backend_dev_type(device_) == GGML_BACKEND_DEVICE_TYPE_CPU;
    std::array<ggml_backend_dev_t, 2> devices = {cpu ? nullptr : device_, nullptr};
    llama_model_params params = llama_model_default_params();
    params.devices = devices.data();
    params.split_mode = cpu ? LLAMA_SPLIT_MODE_LAYER : LLAMA_SPLIT_MODE_NONE;
    params.n_gpu_layers = cpu ? 0 : -1;
    TakeLlamaError();
    llama_model_ptr model(llama_model_load_from_file(path.c_str(), params));
    if (!model) {
      return absl::InvalidArgumentError(absl::StrCat("cannot load ", path, ": ", TakeLlamaError()));
    }
    if (llama_vocab_type(llama_model_get_vocab(model.get())) == LLAMA_VOCAB_TYPE_NONE) {
      return absl::InvalidArgumentError(absl::StrCat(path, " has no tokenizer"));
    }
    return model;
  }

  absl::StatusOr<llama_context_ptr> MakeContext(const LlamaModel::Parts& parts) const {
    llama_context_params params = llama_context_default_params();
    // One cache for all slots, so that they can share a prefix, and large enough that they never
    // compete for it. The last sequence is the probe's.
    params.kv_unified = true;
    params.n_seq_max = parts.slots + 1;
    params.n_ctx = std::max(parts.slots * parts.context_size + LlamaModel::kProbeTokens,
                            LlamaModel::kMaxBatch);
    params.n_batch = params.n_ubatch = LlamaModel::kMaxBatch;
    params.n_threads = params.n_threads_batch = threads_;
    llama_context_ptr context(llama_init_from_model(parts.model.get(), params));
    if (!context) {
      return absl::ResourceExhaustedError(absl::StrCat("cannot make room for ", parts.slots,
                                                       " slots of ", parts.context_size,
                                                       " tokens: ", TakeLlamaError()));
    }
    return context;
  }

  ggml_backend_dev_t device_;
  int threads_;
  absl::Duration step_budget_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> OpenLlamaEngine(const wire::Setup& setup) {
  CaptureLlamaLog(/*to_stderr=*/true);
  ASSIGN_OR_RETURN(ggml_backend_dev_t device, OpenBackend(setup.backend(), setup.llama_dir()));
  return std::make_unique<LlamaEngine>(device, setup);
}

}  // namespace drover
