#include "worker/image/decode.h"

#include "absl/strings/str_cat.h"
#include "lib/process/proc.h"
#include "lib/process/run.h"
#include "lib/text/display.h"
#include "proto/frames.h"
#include "proto/images.h"
#include "worker/loop/outbox.h"

namespace drover {
namespace {

bool IsWhole(const wire::Bitmap& bitmap) {
  return bitmap.width() > 0 && bitmap.height() > 0 &&
         bitmap.rgb().size() == uint64_t{3} * bitmap.width() * bitmap.height();
}

// The decoder has parsed a stranger's file, so its answer is not trusted either.
bool IsAsRequested(const wire::DecodedImage& decoded, const wire::DecodeImage& command) {
  if (command.as_png()) return !decoded.png().empty();
  const wire::Bitmap& pixels = decoded.pixels();
  if (!IsWhole(pixels)) return false;
  const auto [shorter, longer] = std::minmax({pixels.width(), pixels.height()});
  const int tile = command.tile();
  if (tile == 0) {
    return int64_t{shorter} * longer <= int64_t{command.size()} * command.size() &&
           longer / shorter <= 2 * kMaxImageAspect;
  }
  return shorter % tile == 0 && longer % tile == 0 && longer <= command.size() + tile &&
         IsWhole(decoded.overview()) && decoded.overview().width() == tile &&
         decoded.overview().height() == tile;
}

}  // namespace

absl::StatusOr<wire::DecodedImage> DecodeInChild(const wire::Image& image,
                                                 const DecodeOptions& options) {
  wire::DecodeImage command;
  command.set_file(image.file());
  const int low = options.tile > 0 ? options.tile : kLowDetailImageSize;
  command.set_size(image.low_detail() ? std::min(options.size, low) : options.size);
  command.set_tile(options.tile);
  command.set_as_png(options.as_png);

  FrameDecoder frames;
  wire::DecodedImage decoded;
  absl::StatusOr<bool> answered = false;
  RunOptions run{.timeout = options.timeout, .cancelled = options.cancelled};
  AppendFrame(command, run.channel_input);
  run.on_channel = [&](std::string_view bytes) {
    if (answered.value_or(true)) return;
    frames.Feed(bytes);
    answered = frames.Next(decoded);
  };
  const absl::StatusOr<RunResult> result =
      RunToEnd({.argv = {BesideThisProgram("drover-image")}, .channel_fd = wire::kChannelFd}, run);

  const auto refuse = [&](const auto&... why) {
    return WithFault(absl::InvalidArgumentError(absl::StrCat(image.name(), " ", why...)),
                     wire::FAULT_REQUEST);
  };
  if (absl::IsDeadlineExceeded(result.status()))
    return refuse("took more than ", HumanDuration(options.timeout), " to decode; shrink it");
  if (!result.ok()) return result.status();
  if (result->status.signal != 0)
    return refuse("is damaged or too large: its decoder ended with ", result->status.ToString());
  if (!decoded.error().empty()) return refuse(Printable(decoded.error(), 300));
  if (answered.value_or(false) && IsAsRequested(decoded, command)) return decoded;
  return absl::InternalError(absl::StrCat("drover-image gave no image, and ended with ",
                                          result->status.ToString(), ": ",
                                          Printable(result->last_error_line)));
}

}  // namespace drover
