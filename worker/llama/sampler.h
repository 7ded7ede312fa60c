#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/wire.h"

namespace drover {

struct ScoredToken {
  int32_t id;
  float score;
};

struct Sample {
  int32_t id = 0;
  // By the unchanged logits, if the plan asks for them.
  float logprob = 0;
  std::vector<ScoredToken> top;
};

// Chooses tokens. The choice is a function of the logits, the plan and the ids so far, so a worker
// that takes over a reply chooses as the last one would have. The object only holds scratch space.
class Sampler {
 public:
  // `ids` is the prompt, then the reply so far. Fails if the logits are not numbers.
  absl::StatusOr<Sample> Choose(std::span<const float> logits, const wire::Plan& plan,
                                std::span<const int32_t> ids, size_t prompt_size);

 private:
  std::span<const float> Adjust(std::span<const float> logits, const wire::Plan& plan,
                                std::span<const int32_t> ids, size_t prompt_size);
  void KeepBest(std::span<const float> logits, size_t count, float floor);
  void KeepNucleus(const wire::Plan& plan, float best, double total);

  std::vector<float> adjusted_;
  std::vector<ScoredToken> candidates_;
};

}  // namespace drover
