#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/llama/draft/ngram_drafter.h"
#include "worker/llama/sampling/reply_guide.h"

namespace drover {

// One running Generate call, in one slot of the KV cache.
struct Sequence {
  uint64_t id;
  int slot;
  wire::Plan plan;
  std::vector<llama_token> ids;  // The prompt, then the reply.
  size_t prompt_size;
  std::unique_ptr<ReplyGuide> guide;
  NgramDrafter drafter{0};
  std::vector<size_t> checkpoints;  // Where prefill stops for one, in ascending order.
  std::optional<size_t> cached;     // Tokens found in the prefix cache. Set at its first step.
  bool waits = false;               // Waiting for another sequence to prefill their common prefix.
};

}  // namespace drover
