#include "worker/llama/draft.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace drover {
namespace {

constexpr double kLeastGain = 1.1;
constexpr double kLeastChance = 0.1;

}  // namespace

void CutDrafts(std::span<Draft> drafts, const StepCost& cost) {
  std::vector<std::pair<double, size_t>> tokens;
  for (size_t i = 0; i < drafts.size(); ++i) {
    for (const double chance : drafts[i].chances) {
      if (chance >= kLeastChance) tokens.emplace_back(chance, i);
    }
  }
  std::ranges::sort(tokens, std::greater());
  auto expected = static_cast<double>(drafts.size());
  double best_rate = kLeastGain * expected / cost.Of(drafts.size());
  size_t best = 0;
  for (size_t n = 1; n <= tokens.size() && drafts.size() + n <= kMaxDraftedStep; ++n) {
    expected += tokens[n - 1].first;
    if (const double rate = expected / cost.Of(drafts.size() + n); rate > best_rate) {
      best_rate = rate;
      best = n;
    }
  }
  std::vector<size_t> kept(drafts.size());
  for (size_t n = 0; n < best; ++n) ++kept[tokens[n].second];
  for (size_t i = 0; i < drafts.size(); ++i) {
    drafts[i].ids.resize(kept[i]);
    drafts[i].chances.resize(kept[i]);
  }
}

}  // namespace drover
