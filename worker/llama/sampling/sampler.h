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
  // `logprob` and `top` are set if the plan asks for logprobs. They come from the raw logits,
  // before penalties and temperature.
  float logprob = 0;
  std::vector<ScoredToken> top;
};

// Constrains the next token, for example to a grammar.
class Guide {
 public:
  virtual ~Guide() = default;

  // The token that must come next, if there is one.
  virtual std::optional<int32_t> Forced() const = 0;
  virtual bool Allows(int32_t id) = 0;
  // Sets the score of every token that is not allowed to minus infinity. Fails with
  // FAILED_PRECONDITION if that is too much work.
  virtual absl::Status Mask(std::span<float> scores) = 0;
};

// Samples tokens. The choice depends only on the logits, the plan (the request's sampling settings
// and seed) and the ids so far, so a worker that resumes a reply chooses the same tokens as the
// previous worker would have. The object holds only scratch space.
class Sampler {
 public:
  // `ids` is the prompt, then the reply so far. Fails if the logits are NaN or infinite, or with
  // FAILED_PRECONDITION if the guide allows no token.
  absl::StatusOr<Sample> Choose(std::span<const float> logits, const wire::Plan& plan,
                                std::span<const int32_t> ids, size_t prompt_size,
                                Guide* guide = nullptr);
  // The logprobs that the plan asks for, with `chosen` as the next token.
  absl::StatusOr<Sample> Score(std::span<const float> logits, const wire::Plan& plan,
                               int32_t chosen);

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
