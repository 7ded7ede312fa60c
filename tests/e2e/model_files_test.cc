// What a running reply sees when its model's file is changed.
#include <fstream>

#include "absl/strings/str_replace.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

class ChangedFile : public Served {
 protected:
  void SetUp() override {
    ServeFaulty();
    expected = Expected(Ask(""));
    stream = Held(Ask("hi"));
    // A file that is truncated in the middle of a step ends the worker with SIGBUS instead.
    WaitUntil("the worker has paused", [&] { return std::filesystem::exists(dir / "held"); });
  }

  // Of the same size as the served model, but with other words.
  std::string OtherModel() {
    return absl::StrReplaceAll(ReadFile(path), {{"ant", "ANT"}, {"cow", "COW"}});
  }
  void RenameOver(const std::string& bytes, bool keep_time) {
    dir.Write("new", bytes);
    if (keep_time)
      std::filesystem::last_write_time(dir / "new", std::filesystem::last_write_time(path));
    std::filesystem::rename(dir / "new", path);
  }
  void Kill() { kill(daemon().Worker().pid(), SIGKILL); }
  // The reply's outcome. Whatever it is, the text must be the old model's.
  std::string Outcome() {
    Release();
    const Streamed reply = stream.get();
    EXPECT_EQ(reply.text, reply.status.ok() ? expected : expected.substr(0, reply.text.size()));
    return ReasonName(reply.status);
  }

  const std::string path = dir / "m.gguf";
  std::string expected;
  std::future<Streamed> stream;
};

TEST_F(ChangedFile, AnotherOfTheSameSizeAndTimeIsNotSplicedIn) {
  RenameOver(OtherModel(), /*keep_time=*/true);
  Kill();
  EXPECT_EQ(Outcome(), "RESUME_IMPOSSIBLE");
}

TEST_F(ChangedFile, TheSameBytesInANewFileResume) {
  RenameOver(ReadFile(path), /*keep_time=*/false);
  Kill();
  EXPECT_EQ(Outcome(), "OK");
}

TEST_F(ChangedFile, ARenameOverItDoesNotDisturbTheWorker) {
  RenameOver(OtherModel(), /*keep_time=*/false);
  EXPECT_EQ(Outcome(), "OK");
  EXPECT_EQ(daemon().Worker().restarts(), 0);
}

TEST_F(ChangedFile, WritingIntoItEndsTheReplyEvenIfItsTimeIsRestored) {
  const auto time = std::filesystem::last_write_time(path);
  std::filesystem::last_write_time(dir.Write("m.gguf", OtherModel()), time);
  EXPECT_EQ(Outcome(), "RESUME_IMPOSSIBLE");
  EXPECT_THAT(daemon().Crashes().at(0).cause(), HasSubstr("was overwritten"));
  EXPECT_THAT(Expected(Ask("", 200)), HasSubstr("ANT"));
}

TEST_F(ChangedFile, ACopyOfTheSameBytesIsWaitedFor) {
  const std::string bytes = ReadFile(path);
  std::ofstream copy(path);
  Release();
  size_t written = 0;
  WaitUntil("a new worker waits for the file", [&] {
    copy << bytes[written++] << std::flush;
    const v1::Worker worker = daemon().Worker();
    return worker.restarts() == 1 && worker.uptime().nanos() > 300'000'000;
  });
  copy << bytes.substr(written) << std::flush;
  EXPECT_EQ(Outcome(), "OK");
}

}  // namespace
}  // namespace drover::test
