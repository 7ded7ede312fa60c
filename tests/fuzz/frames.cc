// Any bytes, as a worker's channel, in pieces whose size the first byte gives.
#include "proto/frames.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const size_t step = size == 0 ? 1 : 1 + static_cast<unsigned char>(data[0]);
  drover::FrameDecoder decoder;
  drover::wire::Report report;
  for (size_t at = 1; at < size; at += step) {
    decoder.Feed(std::string_view(data, size).substr(at, step));
    absl::StatusOr<bool> complete = true;
    while (complete.value_or(false)) complete = decoder.Next(report);
    if (!complete.ok()) break;
  }
  return 0;
}
