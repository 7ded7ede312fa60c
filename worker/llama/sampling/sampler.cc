#include "worker/llama/sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <unordered_set>
#include <utility>

#include "lib/errors/macros.h"
#include "proto/images.h"
#include "worker/loop/outbox.h"

namespace drover {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr float kLeastLogprob = -9999;

constexpr auto kBetter = [](const ScoredToken& a, const ScoredToken& b) {
  return a.score != b.score ? a.score > b.score : a.id < b.id;
};

// The finalizer of SplitMix64.
uint64_t Mix(uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// The Gumbel-max trick: the argmax of logit + Gumbel noise is a sample from the softmax. Each token
// id has its own noise, so a slight change in the logits changes the sample only at a near tie for
// first place.
double GumbelNoise(uint64_t bits) {
  return -std::log(-std::log((static_cast<double>(bits >> 12) + 0.5) * 0x1p-52));
}

// A cheap upper bound on GumbelNoise(bits), which lets most tokens skip the logarithms.
double MostNoise(uint64_t bits) { return (std::countl_one(bits) + 2) * std::numbers::ln2; }

// The compiler turns a loop of fixed length and with no branch into vector instructions.
constexpr size_t kBlock = 32;
bool AnyAbove(const float* block, float floor) {
  int above = 0;
  for (size_t i = 0; i < kBlock; ++i) above += static_cast<int>(block[i] > floor);
  return above > 0;
}

float Largest(std::span<const float> logits) {
  float best = kBanned;
  for (const float logit : logits) best = logit > best ? logit : best;
  return best;
}

double SumOfWeights(std::span<const float> logits, float best, float temperature) {
  double sum = 0;
  for (const float logit : logits) sum += std::exp((logit - best) / temperature);
  return sum;
}

}  // namespace

std::span<const float> Sampler::Adjust(std::span<const float> logits, const wire::Plan& plan,
                                       std::span<const int32_t> ids, size_t prompt_size) {
  const bool repeat = plan.repeat_penalty() != 1;
  const bool counted = plan.presence_penalty() != 0 || plan.frequency_penalty() != 0;
  const bool too_short = std::cmp_less(ids.size() - prompt_size, plan.min_tokens());
  if (!repeat && !counted && !too_short && plan.biases().empty()) return logits;

  adjusted_.assign(logits.begin(), logits.end());
  for (const wire::Bias& bias : plan.biases()) adjusted_[bias.id()] += bias.bias();
  if (too_short) {
    for (const int32_t id : plan.end_ids()) adjusted_[id] = kBanned;
  }
  if (repeat) {
    const auto window = ids.last(std::min<size_t>(ids.size(), plan.repeat_window()));
    for (const int32_t id : std::unordered_set<int32_t>(window.begin(), window.end())) {
      if (IsImageId(id)) continue;
      float& logit = adjusted_[id];
      logit = logit > 0 ? logit / plan.repeat_penalty() : logit * plan.repeat_penalty();
    }
  }
  if (counted) {
    std::unordered_set<int32_t> seen;
    for (const int32_t id : ids.subspan(prompt_size)) {
      adjusted_[id] -= plan.frequency_penalty();
      if (seen.insert(id).second) adjusted_[id] -= plan.presence_penalty();
    }
  }
  return adjusted_;
}

// Leaves the `count` best tokens above `floor` in candidates_, unsorted, in one pass.
void Sampler::KeepBest(std::span<const float> logits, size_t count, float floor) {
  candidates_.clear();
  const auto trim = [&] {
    const auto last = candidates_.begin() + static_cast<ptrdiff_t>(count) - 1;
    std::ranges::nth_element(candidates_, last, kBetter);
    floor = last->score;
    candidates_.resize(count);
  };
  for (size_t start = 0; start < logits.size(); start += kBlock) {
    const size_t end = std::min(start + kBlock, logits.size());
    if (end - start == kBlock && !AnyAbove(&logits[start], floor)) continue;
    for (size_t id = start; id < end; ++id) {
      if (logits[id] > floor) {
        candidates_.push_back({static_cast<int32_t>(id), logits[id]});
        if (candidates_.size() == 2 * count) trim();
      }
    }
  }
  if (candidates_.size() > count) trim();
}

void Sampler::KeepNucleus(const wire::Plan& plan, float best, double total) {
  std::ranges::sort(candidates_, kBetter);
  double sum = 0;
  size_t kept = 0;
  do {
    sum += std::exp((candidates_[kept++].score - best) / plan.temperature());
  } while (kept < candidates_.size() && sum < plan.top_p() * total);
  candidates_.resize(kept);
}

absl::StatusOr<int32_t> Sampler::Draw(std::span<const float> scores, const wire::Plan& plan,
                                      size_t position) {
  const float temperature = plan.temperature();
  const size_t top_k = temperature == 0 ? 1 : plan.top_k();
  const float margin = plan.min_p() > 0 ? -temperature * std::log(plan.min_p()) : INFINITY;
  const bool all = top_k == 0 || top_k >= scores.size();
  double total = 0;
  float floor = kBanned;
  if (all) {
    // Without top-k, drop the logits below a floor to keep the sort short. A token below the floor
    // would be dropped by min-p anyway, or all such tokens together have less probability than
    // top-p excludes.
    const float largest = Largest(scores);
    floor = largest - margin;
    if (plan.top_p() < 1 && std::isfinite(largest)) {
      total = SumOfWeights(scores, largest, temperature);
      const double weight = (1 - plan.top_p()) * total / static_cast<double>(2 * scores.size());
      floor = std::max(floor, largest + temperature * static_cast<float>(std::log(weight)));
    }
  }
  KeepBest(scores, all ? scores.size() : top_k, std::nextafter(floor, kBanned));
  if (candidates_.empty()) return absl::InternalError("the model's logits are NaN");
  const float best = std::ranges::min_element(candidates_, kBetter)->score;
  if (!std::isfinite(best)) return absl::InternalError("the model's logits are infinite");

  int32_t chosen = candidates_[0].id;
  if (candidates_.size() > 1) {
    if (plan.top_p() < 1) {
      if (!all) {
        for (const ScoredToken& token : candidates_) {
          total += std::exp((token.score - best) / temperature);
        }
      }
      KeepNucleus(plan, best, total);
    }
    const uint64_t key = Mix(Mix(plan.seed()) + position);
    double winner = std::numeric_limits<double>::lowest();
    for (const ScoredToken& token : candidates_) {
      if (token.score < best - margin) continue;
      const uint64_t bits = Mix(key ^ Mix(token.id));
      double score = (token.score - best) / temperature;
      if (score + MostNoise(bits) <= winner) continue;
      score += GumbelNoise(bits);
      if (score > winner) std::tie(winner, chosen) = std::pair(score, token.id);
    }
  }

  return chosen;
}

absl::StatusOr<Sample> Sampler::Choose(std::span<const float> logits, const wire::Plan& plan,
                                       std::span<const int32_t> ids, size_t prompt_size,
                                       Guide* guide) {
  const std::span<const float> scores = Adjust(logits, plan, ids, prompt_size);
  Sample sample;
  ASSIGN_OR_RETURN(sample.id, Draw(scores, plan, ids.size() - prompt_size));
  if (const std::optional<int32_t> forced = guide != nullptr ? guide->Forced() : std::nullopt) {
    sample.id = *forced;
  } else if (guide != nullptr && !guide->Allows(sample.id)) {
    // Masking the whole vocabulary is slow, so it is done only when the unconstrained sample is
    // rejected.
    if (scores.data() != adjusted_.data()) adjusted_.assign(scores.begin(), scores.end());
    RETURN_IF_ERROR(guide->Mask(adjusted_));
    if (plan.postpones_end() && Largest(adjusted_) == kBanned) {
      for (const int32_t id : plan.end_ids())
        adjusted_[id] = guide->Allows(id) ? logits[id] : kBanned;
    }
    if (Largest(adjusted_) == kBanned)
      return WithFault(absl::FailedPreconditionError("the grammar allows no further token"),
                       wire::FAULT_GRAMMAR);
    ASSIGN_OR_RETURN(sample.id, Draw(adjusted_, plan, ids.size() - prompt_size));
  }

  return plan.logprobs() ? Score(logits, plan, sample.id) : sample;
}

absl::StatusOr<Sample> Sampler::Score(std::span<const float> logits, const wire::Plan& plan,
                                      int32_t chosen) {
  const float largest = Largest(logits);
  if (!std::isfinite(largest)) return absl::InternalError("the model's logits are NaN or infinite");
  const auto log_total = static_cast<float>(largest + std::log(SumOfWeights(logits, largest, 1)));
  const auto logprob = [&](int32_t id) { return std::max(kLeastLogprob, logits[id] - log_total); };
  Sample sample{chosen, logprob(chosen)};
  for (const int32_t id : plan.scored_ids()) sample.top.push_back({id, logprob(id)});
  if (plan.top_logprobs() > 0) {
    KeepBest(logits, plan.top_logprobs(), kBanned);
    std::ranges::sort(candidates_, kBetter);
    for (const ScoredToken& token : candidates_)
      sample.top.push_back({token.id, logprob(token.id)});
  }
  return sample;
}

}  // namespace drover
