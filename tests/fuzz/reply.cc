// Any bytes, as a reply: the result must be UTF-8, and the same whole and a byte at a time.
#include <cstdlib>

#include "tests/fuzz/targets.h"
#include "tests/support/replies.h"

namespace drover {
namespace {

std::string ReplyOf(unsigned options, std::string_view bytes, size_t step) {
  const auto& formats = test::SampleFormats();
  const ReplyRules rules{
      .stops = {"ab", "bab", "\n\n"},
      .trim_role_markers = (options & 16) != 0,
      .syntax = std::next(formats.begin(), static_cast<ptrdiff_t>((options & 7) % formats.size()))
                    ->second,
      .start = (options & 8) != 0 ? ReplyStart::kInReasoning : ReplyStart::kMayReason,
      .tools = {{"m"}},
      .one_call = (options & 32) != 0,
      .unconstrained = (options & 64) != 0,
      .calls_in_pieces = true};
  std::vector<std::string> pieces;
  for (size_t at = 0; at < bytes.size(); at += step) pieces.emplace_back(bytes.substr(at, step));
  // dump() throws on text that is not UTF-8.
  return test::ParsedReply(rules, pieces, (options & 128) != 0).dump();
}

}  // namespace
}  // namespace drover

void drover::test::FuzzReply(std::string_view input) {
  if (input.size() < 2) return;
  const auto options = static_cast<unsigned char>(input[0]);
  const std::string whole = drover::ReplyOf(options, input.substr(1), input.size());
  if (whole != drover::ReplyOf(options, input.substr(1), 1)) std::abort();
}
