#include "lib/process/child.h"

#include <fcntl.h>

#include <csignal>

#include "lib/process/cpus.h"
#include "lib/process/run.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

std::string OutputOf(const ChildSpec& spec) {
  std::string out;
  Must(RunToEnd(
      spec, {absl::Minutes(1), [&](std::string_view line) { absl::StrAppend(&out, line, " "); }}));
  return out;
}

TEST(Child, TellsASignalFromAnExitCode) {
  const auto run = [](const char* script) {
    return Must(RunToEnd({.argv = {"sh", "-c", script}}, {absl::Minutes(1)}));
  };
  EXPECT_EQ(run("exit 9").status.ToString(), "exit code 9");
  EXPECT_EQ(run("kill -9 $$").status.signal, SIGKILL);
  EXPECT_EQ(run("echo a >&2; printf b >&2").last_error_line, "b");
}

TEST(Child, ThatCannotRunIsAnError) {
  EXPECT_THAT(ErrorOf(Child::Start({.argv = {"/nonexistent"}})),
              testing::HasSubstr("No such file"));
  EXPECT_THAT(ErrorOf(Child::Start({.argv = {"no-such-program"}})),
              testing::HasSubstr("not in PATH"));
}

TEST(Child, GetsItsCpusAndEnvironmentAndNoneOfOurDescriptors) {
  const Fd inheritable(fcntl(STDERR_FILENO, F_DUPFD, 50));
  const int cpu = AllowedCpus().back();
  const char* script =
      "echo $HOME; cat /proc/$$/oom_score_adj; test -e /proc/$$/fd/50 || echo closed;"
      "sed -n 's/Cpus_allowed_list:.//p' /proc/$$/status";
  EXPECT_EQ(OutputOf({.argv = {"sh", "-c", script}, .environment = {"HOME=there"}, .cpus = {cpu}}),
            absl::StrCat("there 1000 closed ", cpu, " "));
}

TEST(Child, IsGoneOnlyWithAllItsDescendants) {
  const TempDir dir;
  const auto child = Must(Child::Start(
      {.argv = {
           "sh", "-c",
           "env -i sleep 600 & a=$!; setsid sh -c \"echo $a \\$\\$ > $0; exec sleep 600\" & wait",
           dir / "pids"}}));
  WaitUntil("both run", [&] { return ReadFile(dir / "pids").ends_with('\n'); });
  int plain = 0;
  int escaped = 0;
  std::istringstream(ReadFile(dir / "pids")) >> plain >> escaped;
  ASSERT_TRUE(IsAlive(plain) && IsAlive(escaped));
  WaitUntil("the family is gone", [&] { return child->KillAndReap(); });
  EXPECT_NE(kill(plain, 0), 0);
  EXPECT_NE(kill(escaped, 0), 0);
}

TEST(Child, IsKilledAtItsTimeout) {
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      RunToEnd({.argv = {"sleep", "600"}}, {absl::Milliseconds(1)}).status()));
}

}  // namespace
}  // namespace drover::test
