// Shares of slots and of the queue, priorities and aging, in the simulated world.
#include "lib/errors/failure.h"
#include "tests/daemon/pool/requests.h"

namespace drover::test {
namespace {

class Fairness : public testing::Test {
 protected:
  using Requests = std::vector<std::shared_ptr<SimRequest>>;

  static Settings WithSlots(int slots) {
    Settings settings = World::SettingsFor(1);
    settings.models[0].slots = slots;
    return settings;
  }

  Requests Send(World& world, const Claim& claim, int count, int length, size_t prompt_size = 3) {
    Requests sent(count);
    for (auto& one : sent) {
      SimRequest request = Request(++last_id_, length, prompt_size);
      request.claim = claim;
      one = world.Send(request);
    }
    return sent;
  }

  static int Ended(const Requests& requests) {
    return static_cast<int>(std::ranges::count(requests, 1, &SimRequest::ends));
  }

 private:
  int last_id_ = 0;
};

TEST_F(Fairness, AShortRequestDoesNotWaitBehindACallWithManyChoices) {
  for (const auto& [many, single] :
       {std::pair<Claim, Claim>{{.call = 1}, {}}, {{"a", 1}, {"a"}}, {{"a"}, {"b"}}}) {
    World world(WithSlots(4));
    const Requests choices = Send(world, many, 128, 100);
    world.RunFor(absl::Seconds(1));
    const auto quick = Send(world, single, 1, 1)[0];
    world.RunFor(absl::Milliseconds(100));
    EXPECT_EQ(quick->reply, quick->Expected());
    for (const auto& choice : choices) ExpectWhole(world, choice);
    EXPECT_THAT(world.violations, testing::IsEmpty());
  }
}

TEST_F(Fairness, KeysGetEqualSharesHoweverManyRequestsTheySend) {
  for (const int slots : {1, 3, 4}) {
    World world(WithSlots(slots));
    const Requests greedy = Send(world, {"greedy"}, 200, 20);
    const Requests modest = Send(world, {"modest"}, 30, 20);
    ASSERT_TRUE(world.RunUntil([&] { return Ended(modest) == 20; }));
    EXPECT_NEAR(Ended(greedy), 20, 3) << slots;
  }
}

TEST_F(Fairness, CallsThatFillTheQueueLeaveRoomForOthersAndNoneIsDropped) {
  World world(WithSlots(4));
  const Requests first = Send(world, {.call = 1}, 128, 5);
  const Requests second = Send(world, {.call = 2}, 128, 5);
  const Requests third = Send(world, {.call = 3}, 128, 5);
  EXPECT_TRUE(Is(third.back()->status, Reason::kQueueFull));
  EXPECT_EQ(Ended(Send(world, {}, 100, 5)), 0);
  constexpr int kPlaces = 4 + 256;
  constexpr int kAdmitted = 128 + 128 + kPlaces / 3 + 100;
  EXPECT_EQ(1000 - Ended(Send(world, {}, 1000, 5)), 2 * kPlaces - kAdmitted);
  ExpectWhole(world, first.back());
  ExpectWhole(world, second.back());
}

TEST_F(Fairness, AnUrgentRequestPreemptsTheLeastUrgentWhichResumesUnchanged) {
  World world(WithSlots(2));
  const auto usual = Send(world, {}, 1, 100)[0];
  const auto idle = Send(world, {.priority = 5}, 1, 100)[0];
  world.RunFor(absl::Seconds(1));
  const auto equal = Send(world, {.priority = 5}, 1, 1)[0];
  ExpectWhole(world, Send(world, {.priority = -1}, 1, 3)[0]);
  EXPECT_EQ(usual->ends + idle->ends + equal->ends, 0);
  ExpectWhole(world, idle);
  EXPECT_EQ(idle->preemptions, 1);
  EXPECT_EQ(idle->resumes + usual->preemptions, 0);
}

TEST_F(Fairness, AReplyThatCannotBeResumedIsNeverPreempted) {
  World world(WithSlots(1));
  world.can_resume = false;
  const auto running = Send(world, {}, 1, 100)[0];
  world.RunFor(absl::Seconds(1));
  const auto earlier = Send(world, {}, 1, 3)[0];
  ExpectWhole(world, Send(world, {.priority = -1}, 1, 3)[0]);
  EXPECT_EQ(running->reply, running->Expected());
  EXPECT_EQ(earlier->ends, 0);
}

TEST_F(Fairness, OneKeysBacklogDoesNotTakeEveryPromotion) {
  World world(WithSlots(2));
  Send(world, {"greedy", 1, -1}, 100, 2000);
  Send(world, {"greedy", 2, 10}, 100, 2000);
  world.RunFor(absl::Seconds(1));
  const auto other = Send(world, {"other"}, 1, 1)[0];
  world.RunFor(absl::Minutes(3));
  EXPECT_EQ(other->reply, other->Expected());
}

TEST_F(Fairness, NothingStarvesBehindUrgentRequestsAndTheyKeepMostOfTheTime) {
  // With one client, the slot is free for a moment between the urgent requests.
  for (const size_t clients : {1, 3}) {
    World world(WithSlots(1));
    // The prefill alone is longer than a turn.
    const Requests patient = Send(world, {.priority = 1}, 3, 300, 1200);
    Requests urgent(clients);
    int served = 0;
    while (Ended(patient) < 3 && world.Now() < absl::UnixEpoch() + absl::Hours(1)) {
      for (auto& request : urgent) {
        if (request && request->ends == 0) continue;
        request = Send(world, {}, 1, 25)[0];
        ++served;
      }
      world.RunFor(absl::Milliseconds(100));
    }
    for (const auto& request : patient) ExpectWhole(world, request);
    EXPECT_GT(absl::Seconds(served), 0.6 * (world.Now() - absl::UnixEpoch())) << clients;
  }
}

}  // namespace
}  // namespace drover::test
