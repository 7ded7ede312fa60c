#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/time/time.h"
#include "worker/llama/draft/ngram_drafter.h"
#include "worker/llama/sampling/reply_guide.h"
#include "worker/llama/vision/image_encoder.h"

namespace drover {

// One running Generate call, in one slot of the KV cache.
struct Sequence {
  bool scoring() const { return plan.prompt_logprobs() && scored < prompt_size; }
  // The first position whose logits are needed.
  size_t FirstLogits() const { return (scoring() ? std::max<size_t>(scored, 1) : ids.size()) - 1; }
  // What to look up in the prefix cache, which can supply all but the last of these ids.
  std::span<const llama_token> CacheKey() const { return std::span(ids).first(FirstLogits() + 1); }
  // The first run of image tokens that ends after the index `at`, or null.
  const ImageRun* RunFrom(size_t at) const {
    const auto run = std::ranges::upper_bound(image_runs, at, {}, &ImageRun::end);
    return run == image_runs.end() ? nullptr : &*run;
  }

  uint64_t id;
  int slot;
  wire::Plan plan;
  std::vector<llama_token> ids;  // The prompt, then the reply.
  size_t prompt_size;
  std::unique_ptr<ReplyGuide> guide;
  NgramDrafter drafter{0};
  std::vector<size_t> rewind_points;  // Where prefill stops for one, in ascending order.
  std::optional<size_t> cached;       // Tokens found in the prefix cache. Set at its first step.
  bool waits = false;               // Waiting for another sequence to prefill their common prefix.
  size_t scored = 0;                // The prompt's tokens that have had their logprobs reported.
  bool damaged_checkpoint = false;  // To tell the daemon in the next report.
  // Until its prefill has ended: how many of its tokens were in a checkpoint at its first step.
  std::optional<size_t> saved_at_start;
  absl::Duration unsaved_work;  // Its share of the steps' time since its last checkpoint.
  std::vector<ImageRun> image_runs;
  // The embedding of the run that its prefill has reached, and that run's `begin`.
  ImageEncoder::EmbeddingPtr embedding;
  size_t embedding_at = 0;
};

}  // namespace drover
