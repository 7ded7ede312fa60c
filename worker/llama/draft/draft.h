// A draft for speculative decoding: a guess at a reply's next tokens, which one decode verifies
// together. The sampler still chooses every token, so a wrong draft costs only time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace drover {

struct Draft {
  void Add(int32_t id, double chance) {
    ids.push_back(id);
    chances.push_back(chance * (chances.empty() ? 1 : chances.back()));
  }

  // The expected number of accepted tokens.
  double Worth() const { return std::accumulate(chances.begin(), chances.end(), 0.0); }

  std::vector<int32_t> ids;
  std::vector<double> chances;  // The probability that each token and all before it are accepted.
  size_t depth = 0;             // The number of tokens in the context before the draft.
};

// A moving average of the acceptance rate of one kind of draft token, within one reply.
class AcceptanceRate {
 public:
  explicit AcceptanceRate(double expected) : rate_(expected) {}

  void Count(bool hit) { rate_ += ((hit ? 0.995 : 0) - rate_) / 12; }
  double get() const { return rate_; }

 private:
  double rate_;
};

// A cost model for a forward pass with several tokens. The unit is the time to decode one token
// with an empty context.
struct StepCost {
  double Of(size_t tokens) const {
    return tokens == 1 ? 1 : base + each * static_cast<double>(tokens);
  }

  double base = 0;
  double each = 1;
  // Attention cost per batch token and context token. Batching does not reduce it.
  double attending = 0;
  // The largest batch with drafts. Larger ones are hardly cheaper per token.
  size_t max_tokens = 32;
};

// Truncates the drafts to the lengths with the best expected speed-up. `drafts` has one entry,
// possibly empty, for each sequence in the batch, in slot order. All are emptied if the expected
// speed-up is under 10%.
void CutDrafts(std::span<Draft> drafts, const StepCost& cost);

}  // namespace drover
