// Requests with images get their own whole answers, through crashes and beside others.
#include "tests/e2e/vision/fixture.h"

namespace drover::test {
namespace {

TEST_F(Vision, EightClientsWithImagesOfOneSizeEachGetTheirOwnAnswer) {
  ServeVision("slots = 3");
  std::vector<std::future<Streamed>> replies;
  replies.reserve(8);
  for (unsigned i = 0; i < 8; ++i) {
    replies.push_back(std::async(
        std::launch::async, [this, i] { return Stream(client(), AskAbout(Png(i), "What?")); }));
  }
  std::set<std::vector<float>> different;
  for (unsigned i = 0; i < 8; ++i) {
    const std::vector<float> logprobs = LogprobsOf(replies[i].get());
    EXPECT_EQ(logprobs, Uncached(AskAbout(Png(i), "What?"))) << i;
    different.insert(logprobs);
  }
  EXPECT_EQ(different.size(), 8);
}

TEST_F(Vision, AKillWhileEncodingAndOneInMidReplyChangeNothing) {
  ServeVision("image_size = 320");
  const v1::StreamChatRequest request = AskAbout(Png(1, 200, 120), "What?");
  const std::vector<float> expected = Uncached(request);
  const v1::Worker before = running->Worker();
  Hold();
  auto reply = std::async(std::launch::async, [&] { return Stream(client(), request); });
  WaitUntil("a tile has been prefilled",
            [&] { return running->Worker().prefilled_tokens() > before.prefilled_tokens() + 40; });
  kill(before.pid(), SIGKILL);
  WaitUntil("the worker is back", [&] { return running->Worker().restarts() == 1; });
  AwaitHeld();
  kill(running->Worker().pid(), SIGKILL);
  WaitUntil("the second crash is known", [&] { return running->Crashes().size() == 2; });
  Release();
  const Streamed whole = reply.get();
  EXPECT_EQ(LogprobsOf(whole), expected);
  EXPECT_EQ(whole.finish.resumes(), 2);
}

TEST_F(Vision, AStreamIsContinuedByTheNextDaemonButOnlyWithItsOwnImage) {
  ServeVision();
  v1::StreamChatRequest request = AskAbout(Png(1), "What?", 30);
  const Streamed whole = Stream(client(), request);
  std::string start;
  std::string continuation;
  Hold();
  client()
      .StreamChat(request,
                  [&](const v1::StreamChatResponse& part) {
                    start = part.content();
                    continuation = part.continuation();
                    return false;
                  })
      .IgnoreError();
  Release();
  Restart(SIGKILL);
  request.set_continuation(continuation);
  EXPECT_EQ(start + Stream(client(), request).text, whole.text);
  request.mutable_messages(0)->mutable_parts(0)->mutable_image()->set_data(Png(2));
  EXPECT_EQ(ReasonName(Stream(client(), request).status), "CANNOT_CONTINUE");
}

TEST_F(Vision, ABackgroundJobKeepsItsImageOverARestart) {
  ServeVision();
  const v1::StreamChatRequest request = AskAbout(Png(1), "What?");
  const std::string expected = Stream(client(), request).text;
  Hold();
  const std::string id = Submit(request);
  AwaitHeld();
  End(SIGKILL);
  Release();
  Start();
  EXPECT_EQ(AwaitEnd(id).reply().content(), expected);
}

TEST_F(Vision, ABadImageFailsOnlyItsOwnRequest) {
  ServeVision();
  const std::vector<float> expected = Uncached(AskAbout(Png(1), "What?"));
  auto good =
      std::async(std::launch::async, [&] { return Stream(client(), AskAbout(Png(1), "What?")); });
  const absl::Status bad = Stream(client(), AskAbout(Png(1).substr(0, 100), "What?")).status;
  EXPECT_EQ(ReasonName(bad), "INVALID_ARGUMENT");
  EXPECT_THAT(
      ErrorOf(bad),
      HasSubstr("messages[0].parts[0] is a PNG file that cannot be decoded: it is cut off"));
  EXPECT_EQ(LogprobsOf(good.get()), expected);
  EXPECT_EQ(running->Worker().restarts(), 0);
}

}  // namespace
}  // namespace drover::test
