#include "proto/frames.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "drover/v1/inference.pb.h"
#include "lib/errors/failure.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

using testing::HasSubstr;

TEST(Frames, ArriveWholeHoweverTheBytesAreCut) {
  std::mt19937 random(1);
  std::string bytes;
  std::vector<std::string> sent;
  for (int i = 0; i < 200; ++i) {
    wire::Report report;
    report.set_detokenized(sent.emplace_back(random() % 300, static_cast<char>(i)));
    AppendFrame(report, bytes);
  }
  FrameDecoder decoder;
  std::vector<std::string> received;
  for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
    size = 1 + random() % 500;
    decoder.Feed(std::string_view(bytes).substr(at, size));
    for (wire::Report report; Must(decoder.Next(report));) received.push_back(report.detokenized());
  }
  EXPECT_EQ(received, sent);
}

TEST(Frames, AnOversizedOrGarbledOneIsAnError) {
  const auto error_of = [](std::string_view bytes) {
    FrameDecoder decoder;
    decoder.Feed(bytes);
    wire::Report report;
    return ErrorOf(decoder.Next(report));
  };
  EXPECT_THAT(error_of("Hello"), HasSubstr("over the limit"));
  EXPECT_THAT(error_of({"\x02\0\0\0\xFF\xFF", 6}), HasSubstr("cannot be parsed"));
}

TEST(Api, WholeAndStreamedMessagesDifferOnlyInTheStreamsOptions) {
  const auto fields = [](const google::protobuf::Descriptor* message) {
    std::string all;
    for (int i = 0; i < message->field_count(); ++i) all += message->field(i)->DebugString();
    return all;
  };
  EXPECT_EQ(fields(v1::ChatRequest::descriptor()) +
                "bool stream_arguments = 15;\nbool keep_alive = 16;\nbytes continuation = 17;\n",
            fields(v1::StreamChatRequest::descriptor()));
  EXPECT_EQ(fields(v1::ChatResponse::descriptor()) + "bytes continuation = 9;\n",
            fields(v1::StreamChatResponse::descriptor()));
  EXPECT_EQ(fields(v1::CompleteRequest::descriptor()) +
                "bool keep_alive = 9;\nbytes continuation = 10;\n",
            fields(v1::StreamCompleteRequest::descriptor()));
  EXPECT_EQ(fields(v1::CompleteResponse::descriptor()) + "bytes continuation = 7;\n",
            fields(v1::StreamCompleteResponse::descriptor()));
}

TEST(Api, TheManualListsEveryFailure) {
  const std::string manual = ReadFile(SOURCE_DIR "/docs/api.md");
  for (const ReasonInfo& info : AllReasons()) {
    const std::string row =
        absl::StrCat("| `", info.name, "` | `", absl::StatusCodeToString(info.code), "` | ",
                     info.retryable ? "yes" : "no", " |");
    EXPECT_NE(manual.find(row), std::string::npos) << row;
  }
}

}  // namespace
}  // namespace drover::test
