#include "proto/frames.h"

#include <tuple>

#include "absl/strings/str_cat.h"

namespace drover {
namespace {

constexpr size_t kHeaderBytes = 4;
constexpr size_t kKeptCapacity = size_t{1} << 20;

}  // namespace

void AppendFrame(const google::protobuf::MessageLite& message, std::string& out) {
  const size_t size = message.ByteSizeLong();
  for (size_t i = 0; i < kHeaderBytes; ++i) out += static_cast<char>(size >> (8 * i));
  out.resize(out.size() + size);
  std::ignore = message.SerializeWithCachedSizesToArray(
      reinterpret_cast<uint8_t*>(out.data() + out.size() - size));
}

void FrameDecoder::Feed(std::string_view bytes) {
  buffer_.erase(0, start_);
  start_ = 0;
  if (buffer_.empty() && buffer_.capacity() > kKeptCapacity) buffer_.shrink_to_fit();
  buffer_ += bytes;
}

absl::StatusOr<bool> FrameDecoder::Next(google::protobuf::MessageLite& message) {
  const std::string_view rest = std::string_view(buffer_).substr(start_);
  if (rest.size() < kHeaderBytes) return false;
  size_t size = 0;
  for (size_t i = 0; i < kHeaderBytes; ++i) {
    size |= size_t{static_cast<unsigned char>(rest[i])} << (8 * i);
  }
  if (size > kMaxFrameBytes) {
    return absl::DataLossError(
        absl::StrCat("a frame of ", size, " bytes is over the limit of ", kMaxFrameBytes));
  }
  if (rest.size() < kHeaderBytes + size) return false;
  if (!message.ParseFromArray(rest.data() + kHeaderBytes, static_cast<int>(size))) {
    return absl::DataLossError(absl::StrCat("a frame of ", size, " bytes cannot be parsed"));
  }
  start_ += kHeaderBytes + size;
  return true;
}

}  // namespace drover
