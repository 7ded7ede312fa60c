#include "worker/llama/sampling/sampler.h"

#include <cmath>
#include <map>
#include <random>

#include "tests/support/expect.h"

namespace drover::test {
namespace {

wire::Plan PlainPlan(float temperature) {
  wire::Plan plan;
  plan.set_temperature(temperature);
  plan.set_top_p(1);
  plan.set_repeat_penalty(1);
  plan.set_max_tokens(40);
  return plan;
}

// The probabilities are 0.1, 0.4, 0.2 and 0.3.
const std::vector<float> four_logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F),
                                        std::log(0.3F)};

void ExpectShares(wire::Plan plan, const std::vector<double>& expected) {
  constexpr int kDraws = 10'000;
  Sampler sampler;
  std::vector<double> shares(4);
  for (int draw = 0; draw < kDraws; ++draw) {
    plan.set_seed(draw / 10);
    shares[Must(sampler.Choose(four_logits, plan, std::vector<int32_t>(draw % 10), 0)).id] +=
        1.0 / kDraws;
  }
  for (size_t id = 0; id < 4; ++id)
    EXPECT_NEAR(shares[id], expected[id], expected[id] == 0 ? 0 : 0.02) << id;
}

TEST(Sampler, DrawsFromTheSoftmaxAtItsTemperature) {
  ExpectShares(PlainPlan(1), {0.1, 0.4, 0.2, 0.3});
  ExpectShares(PlainPlan(0.5), {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
  ExpectShares(PlainPlan(0), {0, 1, 0, 0});
}

TEST(Sampler, EachCutKeepsTheRightTokens) {
  wire::Plan plan = PlainPlan(1);
  plan.set_top_k(2);
  ExpectShares(plan, {0, 4 / 7.0, 0, 3 / 7.0});
  plan = PlainPlan(1);
  plan.set_top_p(0.75);
  ExpectShares(plan, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
  plan.set_min_p(0.6);
  ExpectShares(plan, {0, 4 / 7.0, 0, 3 / 7.0});
  plan.set_top_p(0);
  ExpectShares(plan, {0, 1, 0, 0});
}

TEST(Sampler, ItsShortCutsLoseNoTokenOfALargeVocabulary) {
  std::mt19937 random(1);
  std::vector<float> logits(1001);
  for (float& logit : logits) logit = std::normal_distribution<float>(0, 3)(random);
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  for (const double share : {0.5, 0.9, 0.999, 1.0}) {
    // Top-p by sorting everything, and then a draw from just those.
    wire::Plan plan = PlainPlan(1.5);
    double rest = 0;
    for (const float logit : sorted) rest += share * std::exp(logit / 1.5);
    size_t kept = 0;
    while (kept < sorted.size() && (rest > 0 || share == 1)) rest -= std::exp(sorted[kept++] / 1.5);
    std::vector<float> nucleus = logits;
    std::ranges::replace_if(
        nucleus, [&](float logit) { return logit < sorted[kept - 1]; }, -INFINITY);
    for (int seed = 0; seed < 100; ++seed) {
      plan.set_seed(seed);
      plan.set_top_p(1);
      const int32_t expected = Must(Sampler().Choose(nucleus, plan, {}, 0)).id;
      plan.set_top_k(static_cast<int>(kept));
      EXPECT_EQ(Must(Sampler().Choose(logits, plan, {}, 0)).id, expected);
      plan.set_top_k(0);
      plan.set_top_p(static_cast<float>(share));
      EXPECT_EQ(Must(Sampler().Choose(logits, plan, {}, 0)).id, expected);
    }
  }
}

TEST(Sampler, PenaltiesSeeTheRightTokens) {
  const auto greedy = [](const wire::Plan& plan, const std::vector<int32_t>& ids,
                         size_t prompt_size) {
    return Must(Sampler().Choose(four_logits, plan, ids, prompt_size)).id;
  };
  wire::Plan plan = PlainPlan(0);
  plan.set_presence_penalty(0.2);
  EXPECT_EQ(greedy(plan, {0, 1, 1, 1}, 1), 1);
  plan.set_presence_penalty(0.3);
  EXPECT_EQ(greedy(plan, {0, 1}, 1), 3);
  EXPECT_EQ(greedy(plan, {1, 0}, 1), 1);
  plan = PlainPlan(0);
  plan.set_frequency_penalty(0.2);
  EXPECT_EQ(greedy(plan, {0, 1}, 1), 1);
  EXPECT_EQ(greedy(plan, {0, 1, 1}, 1), 3);
  plan = PlainPlan(0);
  plan.set_repeat_penalty(2);
  plan.set_repeat_window(2);
  EXPECT_EQ(greedy(plan, {1, 0}, 2), 3);
  EXPECT_EQ(greedy(plan, {1, 0, 0}, 2), 1);
}

TEST(Sampler, LogprobsAreTheModelsOwn) {
  wire::Plan plan = PlainPlan(0);
  plan.set_logprobs(true);
  plan.set_top_logprobs(2);
  plan.add_biases()->set_bias(5);
  const Sample sample = Must(Sampler().Choose(four_logits, plan, {}, 0));
  EXPECT_EQ(sample.id, 0);
  EXPECT_NEAR(sample.logprob, std::log(0.1), 1e-5);
  ASSERT_EQ(sample.top.size(), 2);
  EXPECT_EQ(sample.top[0].id, 1);
  EXPECT_NEAR(sample.top[1].score, std::log(0.3), 1e-5);
}

TEST(Sampler, RefusesLogitsThatAreNotNumbers) {
  EXPECT_FALSE(Sampler().Choose(std::vector<float>(4, NAN), PlainPlan(1), {}, 0).ok());
  EXPECT_FALSE(Sampler().Choose(std::vector<float>(4, INFINITY), PlainPlan(0), {}, 0).ok());
}

}  // namespace
}  // namespace drover::test
