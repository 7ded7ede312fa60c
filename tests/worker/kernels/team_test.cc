#include "worker/kernels/team.h"

#include <gmock/gmock.h>

#include <latch>
#include <thread>

namespace drover::kernels {
namespace {

TEST(Team, RunsEachTaskOnceWithMoreThreadsThanCores) {
  Team team(16);
  std::atomic<bool> done = false;
  std::vector<std::jthread> helpers;
  for (int thread = 1; thread < team.size(); ++thread)
    helpers.emplace_back([&, thread] { team.Help(thread, done); });
  for (size_t count = 0; count < 300; ++count) {
    std::vector<int> runs(count);
    team.ParallelFor(count, [&](size_t index, int) { ++runs[index]; });
    EXPECT_EQ(runs, std::vector<int>(count, 1));
  }
  team.Dismiss(done);
}

TEST(Team, DoesNotWaitForHelpersThatNeverRun) {
  Team team(4);
  std::vector<int> threads(100, -1);
  team.ParallelFor(threads.size(), [&](size_t index, int thread) { threads[index] = thread; });
  EXPECT_THAT(threads, testing::Each(0));
}

TEST(Team, AHelperThatComesLateStillGetsWork) {
  Team team(2);
  std::atomic<bool> done = false;
  std::jthread helper;
  std::latch both(2);
  std::vector<int> threads(2, -1);
  team.ParallelFor(2, [&](size_t index, int thread) {
    if (index == 0) helper = std::jthread([&] { team.Help(1, done); });
    both.arrive_and_wait();
    threads[index] = thread;
  });
  team.Dismiss(done);
  EXPECT_THAT(threads, testing::ElementsAre(0, 1));
}

}  // namespace
}  // namespace drover::kernels
