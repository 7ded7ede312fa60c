#pragma once

#include <random>

#include "tests/support/files.h"
#include "tests/support/models.h"
#include "tests/worker/llama/loaded.h"

namespace drover::test {

// Random ids: the first `shared` are the same for every `variant`.
inline wire::Generate Generation(int shared, int own, int variant) {
  wire::Generate call;
  std::minstd_rand random(1);
  for (int i = 0; i < shared + own; ++i) {
    if (i == shared) random.seed(variant + 2);
    call.add_prompt(i == shared ? kFirstByte + variant
                                : kFirstByte + static_cast<int>(random() % 256));
  }
  wire::Plan& plan = *call.mutable_plan();
  plan.set_temperature(1);
  plan.set_top_p(1);
  plan.set_repeat_penalty(1.3F);
  plan.set_repeat_window(8);
  plan.set_frequency_penalty(0.5);
  plan.set_seed(variant);
  plan.set_max_tokens(12);
  return call;
}

// With random weights and real attention, a wrong or stale cache changes the reply.
class RealAttention : public testing::Test {
 protected:
  // Alone, with no cache and no drafts.
  std::vector<int32_t> Cold(const wire::Generate& call) {
    Loaded fresh(path, 1, 0, /*draft=*/false, engine_options);
    Must(fresh->Start(1, call));
    fresh.Finish();
    return fresh.replies[1];
  }

  void Become(const TestModel& other, uint64_t parked_bytes = 1 << 24) {
    path = other.Write(dir / "other.gguf");
    model = Loaded(path, 3, parked_bytes, /*draft=*/true, engine_options);
  }

  void Run(uint64_t id, const wire::Generate& call) {
    Must(model->Start(id, call));
    model.Finish();
    EXPECT_EQ(model.replies[id], Cold(call)) << id;
  }

  EngineOptions engine_options;  // For Become() and Cold().
  TempDir dir;
  std::string path = TestModel().Write(dir / "m.gguf");
  Loaded model{path};
};

}  // namespace drover::test
