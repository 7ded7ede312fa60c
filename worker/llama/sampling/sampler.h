#pragma once

#include <cstdint>
#include <optional>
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

// Narrows the choice of the next token.
class Guide {
 public:
  virtual ~Guide() = default;

  // The token that must come, if one must.
  virtual std::optional<int32_t> Forced() const = 0;
  virtual bool Allows(int32_t id) = 0;
  // Sets the scores of all other tokens to minus infinity.
  virtual void Mask(std::span<float> scores) = 0;
};

// Chooses tokens. The choice is a function of the logits, the plan and the ids so far, so a worker
// that takes over a reply chooses as the last one would have. The object only holds scratch space.
class Sampler {
 public:
  // `ids` is the prompt, then the reply so far. Fails if the logits are not numbers, or with
  // FAILED_PRECONDITION if the guide allows no token.
  absl::StatusOr<Sample> Choose(std::span<const float> logits, const wire::Plan& plan,
                                std::span<const int32_t> ids, size_t prompt_size,
                                Guide* guide = nullptr);

 private:
  absl::StatusOr<int32_t> Draw(std::span<const float> scores, const wire::Plan& plan,
                               size_t position);
  std::span<const float> Adjust(std::span<const float> logits, const wire::Plan& plan,
                                std::span<const int32_t> ids, size_t prompt_size);
  void KeepBest(std::span<const float> logits, size_t count, float floor);
  void KeepNucleus(const wire::Plan& plan, float best, double total);

  std::vector<float> adjusted_;
  std::vector<ScoredToken> candidates_;
};

}  // namespace drover
