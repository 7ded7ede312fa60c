// divergence TEXT REFERENCE MODEL...: the mean KL divergence of each model's logits from the
// reference's, with ggml's kernels, with Drover's, and with Drover's and a Q8_0 KV cache. The
// reference runs on ggml's kernels.
#include <llama-cpp.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <span>

#include "absl/log/check.h"
#include "lib/process/cpus.h"
#include "worker/kernels/graph_hook.h"
#include "worker/kernels/target.h"
#include "worker/llama/base/batch.h"
#include "worker/llama/base/library.h"

namespace drover {
namespace {

constexpr int kChunk = 256;
constexpr int kMaxChunks = 8;

// For each token of each whole chunk of the text, the log probabilities of the next.
std::vector<std::vector<float>> Logprobs(const char* path, const std::string& text, bool ours,
                                         ggml_type cache = GGML_TYPE_F16) {
  const int threads = ComputeThreads(AllowedCpus());
  kernels::GraphHook hook(threads);
  llama_model_params model_params = llama_model_default_params();
  model_params.n_gpu_layers = 0;
  model_params.use_extra_bufts = !ours;
  const llama_model_ptr model(llama_model_load_from_file(path, model_params));
  CHECK(model != nullptr) << TakeLlamaError();
  llama_context_params params = llama_context_default_params();
  params.n_threads = params.n_threads_batch = threads;
  params.type_k = params.type_v = cache;
  params.cb_eval = ours ? kernels::GraphHook::OnNode : nullptr;
  params.cb_eval_user_data = &hook;
  const llama_context_ptr context(llama_init_from_model(model.get(), params));
  const llama_vocab* vocabulary = llama_model_get_vocab(model.get());
  std::vector<llama_token> ids(text.size());
  const auto size = static_cast<int>(text.size());
  const int count = llama_tokenize(vocabulary, text.data(), size, ids.data(), size, false, false);
  CHECK_GE(count, kChunk) << "the text is too short";

  std::vector<std::vector<float>> rows;
  for (size_t chunk = 0; std::cmp_less(chunk, std::min(count / kChunk, kMaxChunks)); ++chunk) {
    llama_memory_clear(llama_get_memory(context.get()), false);
    Batch batch(kChunk);
    batch.Add(0, 0, std::span(ids).subspan(chunk * kChunk, kChunk), /*logits_from=*/0);
    CHECK_EQ(llama_decode(context.get(), batch.get()), 0);
    for (int i = 0; i < kChunk; ++i) {
      const float* logits = llama_get_logits_ith(context.get(), i);
      std::vector<float>& row =
          rows.emplace_back(logits, logits + llama_vocab_n_tokens(vocabulary));
      double total = 0;
      for (const double logit : row) total += std::exp(logit);
      for (float& logit : row) logit -= static_cast<float>(std::log(total));
    }
  }
  return rows;
}

double MeanDivergence(const std::vector<std::vector<float>>& reference,
                      const std::vector<std::vector<float>>& other) {
  double total = 0;
  for (size_t row = 0; row < reference.size(); ++row) {
    for (size_t id = 0; id < reference[row].size(); ++id)
      total += std::exp(reference[row][id]) * (reference[row][id] - other.at(row).at(id));
  }
  return total / static_cast<double>(reference.size());
}

}  // namespace
}  // namespace drover

int main(int argc, char** argv) {
  CHECK_GE(argc, 4) << "usage: divergence TEXT REFERENCE MODEL...";
  drover::CaptureLlamaLog(/*to_stderr=*/false);
  CHECK_OK(drover::OpenBackend("CPU"));
  CHECK_OK(drover::kernels::UseTarget("auto"));
  drover::UnloadAccelerators();
  std::ifstream file(argv[1]);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const auto reference = drover::Logprobs(argv[2], text, /*ours=*/false);
  for (const char* model : std::span(argv + 3, argv + argc)) {
    const double ggml = drover::MeanDivergence(reference, drover::Logprobs(model, text, false));
    const double ours = drover::MeanDivergence(reference, drover::Logprobs(model, text, true));
    const double quantized =
        drover::MeanDivergence(reference, drover::Logprobs(model, text, true, GGML_TYPE_Q8_0));
    std::cout << model << ", " << reference.size() << " tokens: ggml " << ggml << ", Drover "
              << ours << ", ratio " << ours / ggml << ", with a Q8_0 KV cache " << quantized
              << '\n';
  }
}
