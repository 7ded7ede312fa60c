#include "worker/image/decoder/sandbox.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

// Whether `attempt` succeeds in a process that has entered the sandbox.
bool WorksInSandbox(const std::function<bool()>& attempt) {
  const pid_t child = fork();
  if (child == 0) {
    image::EnterSandbox(64 << 20);
    _exit(attempt() ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status));
  return status == 0;
}

TEST(Sandbox, LimitsMemoryAndAllowsNoNewDescriptor) {
  const TempDir dir;
  const std::string file = dir.Write("secret", "x");
  const auto maps = [](size_t bytes) {
    return [bytes] {
      return mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
    };
  };
  EXPECT_TRUE(WorksInSandbox(maps(32 << 20)));
  EXPECT_FALSE(WorksInSandbox(maps(128 << 20)));
  EXPECT_FALSE(WorksInSandbox([&] { return open(file.c_str(), O_RDONLY) >= 0; }));
  EXPECT_FALSE(WorksInSandbox([] { return socket(AF_INET, SOCK_DGRAM, 0) >= 0; }));
}

TEST(Sandbox, ChangesNoFileByItsNameAndSignalsNoProcess) {
  const TempDir dir;
  const std::string file = dir.Write("model", "x");
  EXPECT_FALSE(WorksInSandbox([&] { return unlink(file.c_str()) == 0; }));
  EXPECT_FALSE(WorksInSandbox([&] { return chmod(file.c_str(), 0) == 0; }));
  EXPECT_FALSE(WorksInSandbox([test = getpid()] { return kill(test, 0) == 0; }));
}

}  // namespace
}  // namespace drover::test
