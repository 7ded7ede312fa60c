#include "worker/llama/draft/draft.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace drover {
namespace {

constexpr double kLeastGain = 1.1;
constexpr double kLeastChance = 0.1;

// The cost of a batch with `tokens[i]` tokens for slot i. In one forward pass libllama takes the
// same number of tokens from each of a run of consecutive slots, so unequal counts need further
// passes.
double CostOfStep(std::vector<size_t> tokens, const StepCost& cost) {
  double total = 0;
  for (auto first = tokens.begin(); first != tokens.end();) {
    const std::span pass(first, std::find(first, tokens.end(), 0));
    if (pass.empty()) {
      ++first;
      continue;
    }
    const size_t each = std::ranges::min(pass);
    for (size_t& left : pass) left -= each;
    total += cost.Of(each * pass.size());
  }
  return total;
}

// The expected output tokens per unit of time, for a step with `tokens[i]` tokens for sequence i.
double RateOf(const std::vector<size_t>& tokens, std::span<const Draft> drafts,
              const StepCost& cost) {
  double expected = 0;
  double time = CostOfStep(tokens, cost);
  for (size_t i = 0; i < drafts.size(); ++i) {
    const std::span chances = std::span(drafts[i].chances).first(tokens[i] - 1);
    expected += std::accumulate(chances.begin(), chances.end(), 1.0);
    time += cost.attending * static_cast<double>(tokens[i] * drafts[i].depth);
  }
  return expected / time;
}

}  // namespace

void CutDrafts(std::span<Draft> drafts, const StepCost& cost) {
  std::vector<std::pair<double, size_t>> tokens;
  for (size_t i = 0; i < drafts.size(); ++i) {
    for (const double chance : drafts[i].chances) {
      if (chance >= kLeastChance) tokens.emplace_back(chance, i);
    }
  }
  std::ranges::sort(tokens, std::greater());
  std::vector<size_t> best(drafts.size(), 1);
  double best_rate = kLeastGain * RateOf(best, drafts, cost);
  const auto consider = [&](const std::vector<size_t>& step) {
    if (std::reduce(step.begin(), step.end()) > cost.max_tokens) return;
    if (const double rate = RateOf(step, drafts, cost); rate > best_rate) {
      best_rate = rate;
      best = step;
    }
  };
  // Try two kinds of batch: the likeliest draft tokens first, and then drafts cut to equal length,
  // which need only one forward pass.
  std::vector<size_t> likeliest = best;
  for (const auto& [chance, i] : tokens) {
    ++likeliest[i];
    consider(likeliest);
  }
  for (size_t length = 2; length <= cost.max_tokens; ++length) {
    std::vector<size_t> even = likeliest;
    for (size_t& count : even) count = std::min(count, length);
    consider(even);
  }
  for (size_t i = 0; i < drafts.size(); ++i) {
    drafts[i].ids.resize(best[i] - 1);
    drafts[i].chances.resize(best[i] - 1);
  }
}

}  // namespace drover
