#pragma once

#include <map>

#include "tests/support/expect.h"
#include "tests/worker/llama/checkpointed_model.h"
#include "worker/llama/engine.h"

namespace drover::test {

struct EngineOptions {
  int threads = 1;
  int step_budget_ms = 3'600'000;
  std::string kernels = "auto";
  int context = 0;
  bool quantized_cache = false;
};

// A model in the real engine, in this process.
class Loaded {
 public:
  explicit Loaded(const std::string& path, int slots = 3, uint64_t parked_bytes = 1 << 24,
                  bool draft = true, const EngineOptions& options = {}) {
    model_ = std::make_unique<CheckpointedModel>(
        Must(TryLoad(path, slots, parked_bytes, draft, options)), parked_bytes);
  }

  static absl::StatusOr<std::unique_ptr<EngineModel>> TryLoad(const std::string& path, int slots,
                                                              uint64_t parked_bytes, bool draft,
                                                              const EngineOptions& options) {
    wire::Setup setup;
    setup.set_backend("cpu");
    setup.set_kernels(options.kernels);
    setup.set_threads(options.threads);
    setup.set_step_budget_ms(options.step_budget_ms);
    wire::Load load;
    load.set_path(path);
    load.set_slots(slots);
    load.set_spare_bytes(parked_bytes);
    load.set_checkpoint_bytes(parked_bytes);
    load.set_draft(draft);
    load.set_context(options.context);
    load.set_quantized_cache(options.quantized_cache);
    return Must(OpenLlamaEngine(setup))->Load(load);
  }

  CheckpointedModel* operator->() const { return model_.get(); }

  std::vector<int32_t> Ids(const std::string& text, const std::string& continued = "") const {
    wire::Tokenize call;
    call.add_pieces()->set_text(text);
    if (!continued.empty()) call.add_pieces()->set_continued_text(continued);
    const wire::TokenIds ids = Must(model_->Tokenize(call));
    return {ids.ids().begin(), ids.ids().end()};
  }

  // Steps once, and adds to `replies`.
  std::vector<wire::Report> Step() {
    std::vector<wire::Report> reports;
    Must(model_->Step(false, reports));
    for (const wire::Report& report : reports) {
      damaged_checkpoints += report.progress().damaged_checkpoint() ? 1 : 0;
      cached[report.id()] = report.progress().cached();
      for (const wire::Token& token : report.progress().tokens()) {
        replies[report.id()].push_back(token.id());
        logprobs[report.id()].push_back(token.logprob());
      }
      for (const wire::Token& token : report.progress().scored())
        scores[report.id()].push_back(token.logprob());
      drafted += report.progress().drafted();
      accepted += std::max(report.progress().tokens_size() - 1, 0);
    }
    return reports;
  }

  void Finish() {
    while (model_->Busy()) Step();
  }

  std::map<uint64_t, std::vector<int32_t>> replies;
  std::map<uint64_t, int> cached;
  std::map<uint64_t, std::vector<float>> logprobs;
  std::map<uint64_t, std::vector<float>> scores;  // The logprobs of the prompts.
  int damaged_checkpoints = 0;
  int drafted = 0;
  int accepted = 0;

 private:
  std::unique_ptr<CheckpointedModel> model_;
};

}  // namespace drover::test
