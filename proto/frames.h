// The frame codec: a four-byte little-endian length, then a protobuf message of that length.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "proto/wire.h"

namespace drover {

inline constexpr size_t kMaxFrameBytes = size_t{128} << 20;

void AppendFrame(const google::protobuf::MessageLite& message, std::string& out);

// Cuts a stream of bytes into messages. After an error the stream cannot be read further.
class FrameDecoder {
 public:
  void Feed(std::string_view bytes);

  // Fills `message` and returns true, or returns false if the next frame is not complete.
  absl::StatusOr<bool> Next(google::protobuf::MessageLite& message);

 private:
  std::string buffer_;
  size_t start_ = 0;
};

}  // namespace drover
