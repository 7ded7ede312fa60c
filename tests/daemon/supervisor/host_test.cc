// A supervisor on the real event loop, with shell scripts for workers.
#include <sys/stat.h>

#include <thread>

#include "daemon/supervisor/asio/event_loop.h"
#include "daemon/supervisor/supervisor.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

class ScriptedWorker final : private Supervisor::Listener {
 public:
  explicit ScriptedWorker(const std::string& script)
      : loop_(rules_, dir_.Write("worker", "#!/bin/sh\n" + script)) {
    chmod((dir_ / "worker").c_str(), 0700);
    loop_.Start([this] {
      Deadlines deadlines(loop_.Now());
      supervisor_.Advance(deadlines);
      return deadlines.next();
    });
  }
  ScriptedWorker(const ScriptedWorker&) = delete;
  ScriptedWorker& operator=(const ScriptedWorker&) = delete;
  ~ScriptedWorker() override { loop_.Stop(); }

  template <typename Work>
  auto OnLoop(const Work& work) {
    decltype(work(supervisor_)) result{};
    loop_.RunAndWait([&] { result = work(supervisor_); });
    return result;
  }

  v1::Crash FirstCrash() {
    WaitUntil("it has restarted",
              [&] { return OnLoop([](Supervisor& s) { return s.Status().restarts(); }) > 0; });
    return OnLoop([](Supervisor& s) { return s.history().crashes().front(); });
  }

 private:
  void OnCallReport(Ticket /*ticket*/, const wire::Report& /*report*/) override {}
  void OnCallsLost(Supervisor& /*from*/, std::span<const Ticket> /*tickets*/, v1::Crash* /*crash*/,
                   bool /*only_calls*/) override {}
  void OnCheckpoint(Supervisor& /*from*/, const std::string& /*model*/,
                    const wire::Checkpoint& /*checkpoint*/, SharedFd /*file*/) override {}
  void OnCrashExcused(Supervisor& /*from*/, uint64_t /*crash*/) override {}
  void OnEvent(Supervisor& /*from*/, v1::Event /*event*/) override {}

  TempDir dir_;
  Supervision rules_;
  EventLoop loop_;
  Supervisor supervisor_{{.name = "d"}, rules_, loop_, *this};
};

TEST(RealHost, KeepsAWorkersLastWordsHoweverMuchItPrints) {
  const v1::Crash crash =
      ScriptedWorker("seq 50000; seq 50000 >&2; printf 'no \\033card' >&2; exit 7").FirstCrash();
  EXPECT_EQ(crash.exit_code(), 7);
  EXPECT_EQ(crash.cause(), "the worker ended with exit code 7: no \\x1bcard");
  ASSERT_EQ(crash.stderr_tail_size(), 20);
  EXPECT_EQ(crash.stderr_tail(18), "50000");
}

TEST(RealHost, NoticesADeathWhileAChildHoldsTheChannel) {
  EXPECT_EQ(ScriptedWorker("sleep 600 & exit 3").FirstCrash().cause(),
            "the worker ended with exit code 3");
}

TEST(RealHost, RefusesAWorkerOfAnotherVersion) {
  EXPECT_THAT(ScriptedWorker(R"(printf '\004\000\000\000\042\002\010\143' >&3; sleep 600)")
                  .FirstCrash()
                  .cause(),
              testing::HasSubstr("speaks version 99 of the protocol"));
}

TEST(RealHost, TakesOrdersFromManyThreads) {
  ScriptedWorker worker("exec sleep 600");
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 50; ++i)
          worker.OnLoop([&](Supervisor& s) { return s.Restart(i % 2 == 0), s.Status().pid(); });
      });
    }
  }
  worker.OnLoop([](Supervisor& s) { return s.Disable(true), 0; });
  WaitUntil("it is off", [&] {
    return worker.OnLoop([](Supervisor& s) { return s.State(); }) == v1::WORKER_STATE_DISABLED;
  });
  EXPECT_TRUE(worker.OnLoop([](Supervisor& s) { return s.history().crashes().empty(); }));
}

}  // namespace
}  // namespace drover::test
