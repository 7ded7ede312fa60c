#include "daemon/supervisor/history.h"
#include "daemon/supervisor/token_meter.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

wire::Progress StepOf(int read, int cached, int tokens) {
  wire::Progress progress;
  progress.set_read(read);
  progress.set_cached(cached);
  for (int i = 0; i < tokens; ++i) progress.add_tokens();
  return progress;
}

TEST(TokenMeter, CountsEachChunkOfAPromptButNeitherCacheHitsNorTheReply) {
  wire::Command command;
  command.mutable_generate()->mutable_prompt()->resize(100, 1);
  command.mutable_generate()->mutable_reply()->resize(10, 1);
  TokenMeter meter(command);
  TokenCounts counts;
  meter.Count(StepOf(70, 30, 0), counts);
  EXPECT_EQ(counts.prefilled, 40);
  meter.Count(StepOf(110, 30, 1), counts);
  meter.Count(StepOf(113, 30, 3), counts);
  EXPECT_EQ(counts.prefilled, 80);
  EXPECT_EQ(counts.generated, 4);
}

TEST(TokenMeter, EstimatesAPromptOfTextOnce) {
  wire::Command command;
  command.mutable_generate()->set_text(std::string(40, 'a'));
  TokenMeter meter(command);
  TokenCounts counts;
  for (int i = 0; i < 2; ++i) meter.Count(StepOf(0, 0, 1), counts);
  EXPECT_EQ(counts.prefilled, 10);
}

TEST(TokenMeter, CountsAnEncodersInputWhenItsVectorArrives) {
  wire::Command command;
  for (const int size : {100, 5, 7})
    command.mutable_encode()->add_sequences()->mutable_ids()->resize(size, 1);
  command.mutable_encode()->set_done(1);
  TokenMeter meter(command);
  TokenCounts counts;
  wire::Progress progress;
  progress.add_vectors();
  for (const int total : {5, 12}) {
    meter.Count(progress, counts);
    EXPECT_EQ(counts.prefilled, total);
  }
}

TEST(CrashHistory, CountsEachCrashOnceByItsKind) {
  CrashHistory history;
  const auto kind_of = [&](CrashKind noticed, const std::optional<ExitStatus>& status) {
    history.Begin("d", 1, {noticed}, absl::UnixEpoch());
    return history.Complete(status, {}).kind();
  };
  EXPECT_EQ(kind_of(CrashKind::kExit, ExitStatus{.code = 1}), "exit");
  EXPECT_EQ(kind_of(CrashKind::kExit, ExitStatus{.signal = SIGKILL}), "signal");
  EXPECT_EQ(kind_of(CrashKind::kExit, ExitStatus{.signal = SIGKILL, .out_of_memory = true}),
            "out_of_memory");
  EXPECT_EQ(kind_of(CrashKind::kStart, std::nullopt), "start");
  EXPECT_EQ(kind_of(CrashKind::kMemoryLimit, ExitStatus()), "memory_limit");
  // It is stuck at first, and then goes.
  EXPECT_EQ(kind_of(CrashKind::kExit, std::nullopt), "exit");
  history.Complete(ExitStatus{.signal = SIGKILL}, {});
  for (int i = 0; i < 40; ++i) kind_of(CrashKind::kHang, ExitStatus{.signal = SIGKILL});

  v1::Worker worker;
  history.Describe(worker);
  using testing::Pair;
  EXPECT_THAT(worker.crashes(), testing::UnorderedElementsAre(
                                    Pair("exit", 2), Pair("signal", 1), Pair("out_of_memory", 1),
                                    Pair("memory_limit", 1), Pair("hang", 40), Pair("protocol", 0),
                                    Pair("trial", 0), Pair("start", 1)));
}

}  // namespace
}  // namespace drover::test
