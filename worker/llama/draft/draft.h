// A draft is a guess at a reply's next tokens, which one decode checks all together. The sampler
// still chooses every token, so a wrong guess costs only time.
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

  // The tokens that it is expected to gain.
  double Worth() const { return std::accumulate(chances.begin(), chances.end(), 0.0); }

  std::vector<int32_t> ids;
  std::vector<double> chances;  // That each is right, and all before it too.
  size_t depth = 0;             // The tokens that come before it.
};

// How often a kind of guess has been right of late, in one reply.
class HitRate {
 public:
  explicit HitRate(double expected) : rate_(expected) {}

  void Count(bool hit) { rate_ += ((hit ? 0.995 : 0) - rate_) / 12; }
  double get() const { return rate_; }

 private:
  double rate_;
};

// The time of a pass with several tokens, where that of a single token at the start is 1.
struct StepCost {
  double Of(size_t tokens) const {
    return tokens == 1 ? 1 : base + each * static_cast<double>(tokens);
  }

  double base = 0;
  double each = 1;
  double attending = 0;    // What each token adds for each before it. No batch makes that cheaper.
  size_t max_tokens = 32;  // Of a step with drafts. Larger ones are hardly cheaper a token.
};

// Given a draft, perhaps empty, for each reply in a step, in the order of their slots, cuts them to
// the lengths that promise most tokens for the time. That is to nothing unless the gain is clear.
void CutDrafts(std::span<Draft> drafts, const StepCost& cost);

}  // namespace drover
