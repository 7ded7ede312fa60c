#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/wire.h"

namespace drover {

struct DecodeOptions {
  int size = 0;  // These three are as in wire::DecodeImage.
  int tile = 0;
  bool as_png = false;
  absl::Duration timeout;
  std::function<bool()> cancelled;
};

// Decodes an image in a new drover-image process, and blocks until that has exited. Whatever the
// file does to that process, the result is either bitmaps of the requested form or an error. An
// error that is the file's fault names the image, and has FAULT_REQUEST.
absl::StatusOr<wire::DecodedImage> DecodeInChild(const wire::Image& image,
                                                 const DecodeOptions& options);

}  // namespace drover
