// What a daemon remembers of its earlier runs.
#include <fstream>

#include "tests/e2e/durable/fixture.h"

namespace drover::test {
namespace {

class Restarts : public Durable {
 protected:
  std::string LastExit() {
    Must(client().ListJobs());  // The journal is open by then.
    return Must(client().ListCrashes()).last_daemon_exit();
  }
};

TEST_F(Restarts, CrashesAndEventsAreKept) {
  Serve(Babbler());
  Must(Stream(client(), Ask("CRASH")).status);
  WaitUntil("it is on disk", [&] {
    return absl::StrContains(ReadFile(Private("journal") / "journal.db-wal"), "resumed after");
  });
  for (const int signal : {SIGKILL, SIGTERM}) {
    Restart(signal);
    LastExit();
    ASSERT_EQ(running->Crashes().size(), 1);
    EXPECT_THAT(running->Crashes()[0].stderr_tail(), testing::Contains("the driver is on fire"));
    EXPECT_THAT(Http().Get("/admin/events").body,
                testing::ContainsRegex("WORKER_CRASHED.*DAEMON_STARTED"));
  }
}

TEST_F(Restarts, TheDaemonSaysHowItsLastRunEnded) {
  launch.wrapper = {"sh", "-c", R"(ulimit -c 0; exec "$@")", "sh"};
  Serve(Babbler());
  EXPECT_EQ(LastExit(), "");
  for (const auto& [signal, words] : {std::pair(SIGTERM, "stopped on SIGTERM"),
                                      {SIGKILL, "was killed"},
                                      {SIGABRT, "crashed with signal 6"}}) {
    const int pid = running->program().pid();
    Restart(signal);
    EXPECT_THAT(LastExit(), HasSubstr(absl::StrCat("(pid ", pid, ") ", words)));
  }
  End(SIGKILL);
  std::ofstream(Private("journal") / "last-exit") << "R 00 7 the-id-of-another-boot";
  Start();
  EXPECT_THAT(LastExit(), HasSubstr("lost power"));
  Program crashes({kDrover, "crashes", "--server", running->address()});
  crashes.Wait();
  EXPECT_THAT(crashes.out(), HasSubstr("lost power"));
}

}  // namespace
}  // namespace drover::test
