#pragma once

#include <llama-cpp.h>
#include <string>
#include "absl/time/time.h"
#include "worker/kernels/graph_hook.h"
#include "worker/llama/base/batch.h"
#include "worker/llama/base/model_files.h"
#include "worker/llama/base/vocabulary.h"
#include "worker/loop/engine.h"

namespace drover {

// The common base of generative models (LlamaModel) and encoders (Encoder) on libllama.
class LoadedModel : public EngineModel {
 public:
  struct Parts {
    std::shared_ptr<ggml_threadpool> threads;  // Outlives the context.
    // Outlives the context too. Null if Drover's kernels are off.
    std::unique_ptr<kernels::GraphHook> hook;
    llama_model_ptr model;
    llama_context_ptr context;
    std::shared_ptr<ModelFiles> files;
    int slots = 0;
    int context_size = 0;
    absl::Duration step_budget;
  };

  wire::ModelDescription Describe() const override;
  absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const override {
    return vocabulary_.Tokenize(call);
  }
  absl::StatusOr<std::string> Detokenize(const wire::Detokenize& call) const final {
    return vocabulary_.Detokenize(call);
  }
  bool IsExact() final { return exact(); }

 protected:
  explicit LoadedModel(Parts parts) : parts_(std::move(parts)), vocabulary_(parts_.model.get()) {}

  // For the stepping thread only.
  bool exact() const { return parts_.hook != nullptr && parts_.hook->batch_invariant(); }
  // Calls llama_decode(), and waits for the device to finish the batch. Fails if the weights
  // have changed in their file.
  absl::Status Run(const llama_batch& batch) const;

  Parts parts_;
  Vocabulary vocabulary_;
};

}  // namespace drover
