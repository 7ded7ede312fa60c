// Helpers for tests that send requests into the simulated world.
#pragma once

#include "tests/daemon/pool/world.h"
#include "tests/support/expect.h"

namespace drover::test {

inline SimRequest Request(int first_id, int length = 6, size_t prompt_size = 3) {
  SimRequest request;
  request.prompt.assign(prompt_size, first_id);
  request.length = length;
  return request;
}

inline SimRequest Poison(int first_id) {
  SimRequest request = Request(first_id);
  request.poison = true;
  return request;
}

inline void Finish(World& world, const std::shared_ptr<SimRequest>& request) {
  ASSERT_TRUE(world.RunUntil([&] { return request->ends > 0; }));
}

inline void ExpectWhole(World& world, const std::shared_ptr<SimRequest>& request) {
  Finish(world, request);
  EXPECT_EQ(request->status, absl::OkStatus());
  EXPECT_EQ(request->reply, request->Expected());
}

}  // namespace drover::test
