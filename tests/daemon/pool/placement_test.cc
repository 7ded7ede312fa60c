#include "daemon/pool/placement.h"

#include <gtest/gtest.h>

#include <vector>

namespace drover::test {
namespace {

TEST(Placement, AFasterWorkerGetsMoreAndANewOneItsChance) {
  TimePerToken slow;
  TimePerToken fast;
  for (int i = 0; i < 20; ++i) {
    slow.Add(absl::Milliseconds(35), 1, 1);
    fast.Add(absl::Milliseconds(40), 2, 2);
  }
  const auto choice = [&](int running, absl::Duration other) {
    return ChooseWorker(std::vector<Candidate>{{0, running, fast.get()}, {0, 0, other}}, 0);
  };
  EXPECT_EQ(choice(2, slow.get()), 0);
  EXPECT_EQ(choice(3, slow.get()), 1);
  EXPECT_EQ(choice(1, TimePerToken().get()), 1);
  EXPECT_EQ(choice(1, fast.get() * 1.4), 1);
}

}  // namespace
}  // namespace drover::test
