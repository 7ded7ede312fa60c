// Many clients, full queues, cancels and clients that do not read.
#include <random>
#include <set>

#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using Load = Served;

TEST_F(Load, EachOfManyRequestsGetsItsOwnReply) {
#ifdef DROVER_SANITIZED
  constexpr int kRequests = 300;
#else
  constexpr int kRequests = 2000;
#endif
  Serve(Babbler(), DeviceConfig("a") + DeviceConfig("b"), "context = 128");
  const auto request = [](int i) { return Ask(absl::StrCat("request ", i), 24, i); };
  std::vector<std::string> expected(kRequests);
  for (int i = 0; i < kRequests; ++i) expected[i] = Expected(request(i));
  ASSERT_EQ(std::set(expected.begin(), expected.end()).size(), kRequests);

  std::vector<Streamed> replies(kRequests);
  std::atomic<int> next = 0;
  std::vector<std::jthread> clients(32);
  for (std::jthread& thread : clients) {
    thread = std::jthread([&] {
      for (int i = next++; i < kRequests; i = next++) {
        // A third give up: half of those in mid-reply, and half at a moment that may find them
        // queued.
        std::mt19937 random(i);
        const size_t kind = random() % 6;
        const size_t enough = kind == 0 ? random() % 60 : SIZE_MAX;
        replies[i] = Stream(
            client(), request(i),
            [&](const Streamed& so_far) { return so_far.text.size() < enough; },
            {.timeout = kind == 1 ? absl::Microseconds(random() % 20'000) : absl::Minutes(5)});
        EXPECT_TRUE(kind < 2 || replies[i].status.ok()) << i << replies[i].status;
      }
    });
  }
  clients.clear();

  std::set<std::string> devices;
  for (int i = 0; i < kRequests; ++i) {
    ASSERT_EQ(replies[i].text,
              expected[i].substr(0, replies[i].status.ok() ? SIZE_MAX : replies[i].text.size()))
        << i;
    if (replies[i].status.ok()) devices.insert(replies[i].finish.device());
  }
  EXPECT_EQ(devices.size(), 2);
  for (const int index : {0, 1}) {
    WaitUntil("the worker is idle", [&] { return daemon().Worker(index).running_requests() == 0; });
    EXPECT_EQ(daemon().Worker(index).restarts(), 0);
  }
}

TEST_F(Load, AFullQueueRefusesAtOnceAndARequestWhoseClientLeftNeverStarts) {
  ServeFaulty("[limits]\nqueue_size = 1", "slots = 1");
  auto running = Held(Ask("first"));
  Canceller canceller;
  auto queued = std::async(std::launch::async, [&] {
    return Stream(client(), Ask("leaver"), nullptr, {.canceller = &canceller});
  });
  WaitUntil("it is queued", [&] { return daemon().Worker().queued_requests() == 1; });

  const absl::Status refused = Stream(client(), Ask("third")).status;
  EXPECT_TRUE(absl::IsResourceExhausted(refused));
  EXPECT_EQ(DetailsOf(refused).reason, "QUEUE_FULL");
  EXPECT_TRUE(DetailsOf(refused).retryable && DetailsOf(refused).retry_after);

  canceller.Cancel();
  EXPECT_TRUE(absl::IsCancelled(queued.get().status));
  WaitUntil("it has left",
            [&] { return absl::StrContains(daemon().program().err(), "ended with CANCELLED"); });
  Release();
  Must(running.get().status);
  Must(Stream(client(), Ask("last")).status);
  EXPECT_THAT(ReadFile(dir / "started"), testing::Not(HasSubstr("leaver")));
}

TEST_F(Load, ADeadlineFreesTheSlotOfAWholeReply) {
  ServeFaulty("", "slots = 1");
  dir.Write("hold", "");
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client().Chat(Whole(Ask("hi")), {.timeout = absl::Milliseconds(300)}).status()));
  EXPECT_EQ(Stream(client(), Ask("hi", 3)).finish.usage().completion_tokens(), 3);
}

TEST_F(Load, AClientThatStopsReadingIsCancelledAndStallsNobody) {
  TestModel model;
  for (char letter = 'a'; letter <= 'c'; ++letter)
    model.script.emplace_back("", std::string(20'000, letter));
  Serve(model, "[limits]\nstream_buffer = '100kB'", "slots = 1");
  bool first = true;
  const Streamed slow = Stream(client(), Ask("hi", 4000), [&](const Streamed&) {
    if (std::exchange(first, false)) {
      // There is one slot, so this ends only if the stalled request loses it.
      EXPECT_EQ(Must(client().Chat(Whole(Ask("next", 2)))).content().size(), 40'000);
    }
    return true;
  });
  EXPECT_EQ(ReasonName(slow.status), "CLIENT_TOO_SLOW");
  EXPECT_EQ(slow.finishes, 0);
}

}  // namespace
}  // namespace drover::test
