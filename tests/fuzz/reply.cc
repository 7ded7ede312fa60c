// Any bytes, as a reply: the result must be UTF-8, and the same whole and a byte at a time.
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "daemon/chat/reply/pipeline.h"
#include "lib/text/utf8.h"
#include "tests/fuzz/targets.h"

namespace drover {
namespace {

std::string ReplyOf(unsigned options, std::string_view bytes, size_t step) {
  wire::Plan plan;
  plan.add_end_ids(1);
  plan.mutable_reasoning()->set_open("<think>");
  plan.mutable_reasoning()->set_close("</think>");
  plan.mutable_reasoning()->set_opened((options & 8) != 0);
  ReplyPipeline pipeline(plan, {{"ab", "bab", "\n\n"},
                                (options & 16) != 0,
                                static_cast<ToolFormat>((options & 7) % 7),
                                {{"m"}},
                                (options & 32) != 0});
  Delta all;
  wire::Token token;
  for (size_t at = 0; at < bytes.size(); at += step) {
    token.set_text(bytes.substr(at, step));
    pipeline.Push(token, all);
  }
  token.set_id(1);
  pipeline.Push(token, all);
  v1::Finish finish;
  pipeline.Describe(finish);
  std::string shown =
      absl::StrCat(all.reasoning, "|", all.text, "|", finish.reason(), finish.matched_stop());
  for (const v1::ToolCall& call : all.calls) absl::StrAppend(&shown, call.name(), call.arguments());
  return shown;
}

}  // namespace
}  // namespace drover

void drover::test::FuzzReply(std::string_view input) {
  if (input.size() < 2) return;
  const auto options = static_cast<unsigned char>(input[0]);
  const std::string whole = drover::ReplyOf(options, input.substr(1), input.size());
  if (whole != drover::ReplyOf(options, input.substr(1), 1) || whole != drover::ToValidUtf8(whole))
    std::abort();
}
