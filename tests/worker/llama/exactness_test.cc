// With Drover's kernels, a result depends only on the request, and not on the batch or the cache.
#include "tests/worker/llama/real_attention.h"
#include "worker/import/import.h"

namespace drover::test {
namespace {

struct ExactCase {
  std::string name;
  TestModel model;
  bool quantized_cache = false;
};

class Exactness : public testing::TestWithParam<ExactCase> {
 protected:
  int Draw(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  // Prompts share prefixes of several lengths. Half of the replies repeat a letter, and so get
  // speculative drafts.
  wire::Generate RandomCall(int variant) {
    wire::Generate call = Generation(40 * Draw(0, 2), Draw(1, variant == 0 ? 300 : 40), variant);
    wire::Plan& plan = *call.mutable_plan();
    plan.set_logprobs(true);
    plan.set_max_tokens(24);
    if (variant % 2 == 1) {
      plan.set_repeat_penalty(1);
      plan.set_frequency_penalty(0);
      plan.set_temperature(10);
      plan.add_biases()->set_id(kFirstByte + 'a');
      plan.mutable_biases(0)->set_bias(88);
    }
    return call;
  }

  TempDir dir_;
  std::mt19937 random_{7};
};

TEST_P(Exactness, RepliesAreTheSameInAnyBatchChunkingCacheDraftAndResume) {
  constexpr int kCalls = 6;
  const std::string path = GetParam().model.Write(dir_ / "m.gguf");
  std::vector<wire::Generate> calls;
  std::vector<std::vector<int32_t>> replies;
  std::vector<std::vector<float>> logprobs;
  for (int id = 0; id < kCalls; ++id) {
    Loaded alone(path, 1, 0, /*draft=*/false, {.quantized_cache = GetParam().quantized_cache});
    Must(alone->Start(0, calls.emplace_back(RandomCall(id))));
    alone.Finish();
    ASSERT_TRUE(alone->IsExact());
    replies.push_back(alone.replies[0]);
    logprobs.push_back(alone.logprobs[0]);
  }
  int cached = 0;
  int accepted = 0;
  // With a step budget of 0, prompts are prefilled one token at a time.
  for (const auto [threads, step_budget_ms] : {std::pair(2, 3'600'000), {3, 3'600'000}, {1, 0}}) {
    Loaded busy(path, 3, 1 << 24, /*draft=*/true,
                {.threads = threads,
                 .step_budget_ms = step_budget_ms,
                 .quantized_cache = GetParam().quantized_cache});
    Must(busy->Probe());
    std::vector<std::pair<int, int>> started;  // Which call, and after how many of its tokens.
    while (started.size() < 12 || busy->Busy()) {
      const int which = Draw(0, kCalls - 1);
      const int done = Draw(0, 1) * Draw(0, 12);
      wire::Generate call = calls[which];
      call.mutable_reply()->Assign(replies[which].begin(), replies[which].begin() + done);
      if (started.size() < 12 && busy->Start(started.size(), call).ok())
        started.emplace_back(which, done);
      for (int steps = Draw(0, 1) * Draw(1, 20); steps > 0 && busy->Busy(); --steps) busy.Step();
    }
    for (size_t id = 0; id < started.size(); ++id) {
      const auto [which, done] = started[id];
      EXPECT_EQ(busy.replies[id], std::vector(replies[which].begin() + done, replies[which].end()));
      EXPECT_EQ(busy.logprobs[id],
                std::vector(logprobs[which].begin() + done, logprobs[which].end()))
          << "call " << which << " from token " << done << " on " << threads << " threads";
      cached += busy.cached[id];
    }
    accepted += busy.accepted;
  }
  if (GetParam().model.architecture == "lfm2") return;  // Its state cannot be rolled back.
  EXPECT_GT(cached, 0);
  EXPECT_GT(accepted, 0);
}

TEST_P(Exactness, LogprobsAreCloseToThoseOfGgmlsOwnKernels) {
  const std::string path = GetParam().model.Write(dir_ / "m.gguf");
  const bool quantized_cache = GetParam().quantized_cache;
  Loaded ours(path, 2, 0, /*draft=*/false, {.quantized_cache = quantized_cache});
  Loaded plain(path, 2, 0, /*draft=*/false, {.kernels = "off", .quantized_cache = quantized_cache});
  for (Loaded* model : {&ours, &plain}) {
    for (int id = 0; id < 2; ++id) {
      // The bias chooses the tokens, and logprobs are taken before it.
      wire::Generate call = Generation(0, 30 + 20 * id, id);
      call.mutable_plan()->set_logprobs(true);
      call.mutable_plan()->add_biases()->set_id(kFirstByte + 'a' + id);
      call.mutable_plan()->mutable_biases(0)->set_bias(1000);
      Must((*model)->Start(id, call));
    }
    model->Finish();
  }
  const float tolerance = quantized_cache || ggml_is_quantized(GetParam().model.type) ? 0.25 : 0.02;
  for (int id = 0; id < 2; ++id) {
    ASSERT_EQ(ours.logprobs[id].size(), 12);
    int misses = 0;
    for (size_t i = 0; i < 12; ++i)
      misses += std::abs(ours.logprobs[id][i] - plain.logprobs[id].at(i)) > tolerance ? 1 : 0;
    // At a near tie, rounding can make a router choose another expert.
    EXPECT_LE(misses, GetParam().model.experts > 0 ? 2 : 0);
  }
  EXPECT_FALSE(plain->IsExact());
}

INSTANTIATE_TEST_SUITE_P(
    Of, Exactness,
    testing::Values(ExactCase{"LlamaF32", {}},
                    ExactCase{"LlamaF16", {.type = GGML_TYPE_F16, .heads = 4}},
                    ExactCase{"LlamaQ4K", {.type = GGML_TYPE_Q4_K, .width = 256, .heads = 8}},
                    ExactCase{"LlamaQ6K", {.type = GGML_TYPE_Q6_K, .width = 256}},
                    ExactCase{"ExpertsMxfp4", {.type = GGML_TYPE_MXFP4, .experts = 4}},
                    ExactCase{"SlidingWindowQ8",
                              {.architecture = "gemma3", .type = GGML_TYPE_Q8_0}},
                    ExactCase{"CacheQ8", {}, true},
                    // libllama rotates keys and values first, if the head size is a multiple of 64.
                    ExactCase{"RotatedCacheQ8", {.width = 256, .heads = 4}, true},
                    ExactCase{"RecurrentQ5", {.architecture = "lfm2", .type = GGML_TYPE_Q5_1}}),
    [](const testing::TestParamInfo<ExactCase>& one) { return one.param.name; });

std::vector<std::vector<float>> Encode(Loaded& model, const wire::Encode& call) {
  Must(model->StartEncode(1, call));
  std::vector<std::vector<float>> vectors;
  while (model->Busy()) {
    for (const wire::Report& report : model.Step()) {
      for (const wire::Vector& vector : report.progress().vectors())
        vectors.emplace_back(vector.values().begin(), vector.values().end());
    }
  }
  return vectors;
}

TEST(ExactEncoders, AVectorOrAScoreDoesNotDependOnItsBatch) {
  for (const BertKind kind : {BertKind::kEmbedder, BertKind::kReranker, BertKind::kClassifier}) {
    const TempDir dir;
    for (const auto& [name, content] : TinyBert(kind)) dir.Write("in/" + name, content);
    Must(Import(dir / "in", "F16", dir / "m.gguf", [](uint64_t, uint64_t) {}));
    Loaded alone(dir / "m.gguf");
    Loaded together(dir / "m.gguf", 3, 0, false, {.threads = 3});
    std::minstd_rand random(1);
    wire::Encode all;
    std::vector<std::vector<float>> expected;
    for (int i = 0; i < 20; ++i) {
      wire::Encode one;
      one.add_sequences();
      for (size_t left = 1 + random() % 14; left > 0; --left)
        one.mutable_sequences(0)->add_ids(static_cast<int>(random() % 60));
      all.MergeFrom(one);
      expected.push_back(Encode(alone, one).at(0));
    }
    EXPECT_EQ(Encode(together, all), expected);
    EXPECT_TRUE(together->IsExact());
  }
}

}  // namespace
}  // namespace drover::test
