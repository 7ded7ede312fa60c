// Fuzzes the frame decoder with the bytes of a worker's channel. The first byte sets the size of
// the pieces in which they arrive.
#include "proto/frames.h"
#include "tests/fuzz/targets.h"

void drover::test::FuzzFrames(std::string_view input) {
  const size_t step = input.empty() ? 1 : 1 + static_cast<unsigned char>(input[0]);
  drover::FrameDecoder decoder;
  drover::wire::Report report;
  for (size_t at = 1; at < input.size(); at += step) {
    decoder.Feed(input.substr(at, step));
    absl::StatusOr<bool> complete = true;
    while (complete.value_or(false)) complete = decoder.Next(report);
    if (!complete.ok()) break;
  }
}
