// drover-image: decodes one image for a worker, in a sandbox. proto/drover/wire/v1/image.proto has
// the protocol.
#include <unistd.h>

#include <array>
#include <iostream>
#include <new>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/frames.h"
#include "worker/image/decoder/answer.h"
#include "worker/image/decoder/formats.h"
#include "worker/image/decoder/resize.h"
#include "worker/image/decoder/sandbox.h"

namespace drover::image {
namespace {

wire::DecodeImage ReadCommand() {
  FrameDecoder frames;
  wire::DecodeImage command;
  std::array<char, 65536> buffer;
  while (!frames.Next(command).value_or(false)) {
    const ssize_t size = read(wire::kChannelFd, buffer.data(), buffer.size());
    if (size <= 0) _exit(1);
    frames.Feed({buffer.data(), static_cast<size_t>(size)});
  }
  return command;
}

// What people send by mistake.
std::string WhatItIs(std::string_view file) {
  const std::string_view start = file.substr(0, 256);
  if (absl::StrContains(start.substr(0, 12), "ftypavi")) return "is an AVIF file";
  if (absl::StrContains(start.substr(0, 12), "ftyp")) return "is a HEIC or video file";
  if (start.starts_with("BM")) return "is a BMP file";
  if (start.starts_with("II*") || start.starts_with("MM")) return "is a TIFF file";
  if (start.starts_with("%PDF")) return "is a PDF file";
  if (absl::StrContains(start, "<svg")) return "is an SVG file";
  return absl::StrCat("is in no known format (it starts with \"",
                      absl::CHexEscape(start.substr(0, 12)), "\")");
}

// By the file's signature, since clients often give the wrong media type.
Canvas DecodeAny(std::string_view file) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  if (file.starts_with("\xFF\xD8\xFF")) return DecodeJpeg(bytes);
  if (file.starts_with("\x89PNG")) return DecodePng(bytes);
  if (file.starts_with("GIF8")) return DecodeGif(bytes);
  if (file.starts_with("RIFF") && file.substr(0, 12).ends_with("WEBP")) return DecodeWebp(bytes);
  Refuse(WhatItIs(file) + "; send the contents of a JPEG, PNG, WebP or GIF file");
}

wire::DecodedImage Decode(const wire::DecodeImage& command) {
  Canvas canvas = DecodeAny(std::string(command.file()));
  const auto turned = [&](Size size) {
    return IsSideways(canvas.orientation) ? Size{size.height, size.width} : size;
  };
  const int tile = command.tile();
  const Size upright = turned({canvas.bitmap.width(), canvas.bitmap.height()});
  const Size size = (tile > 0 ? WithLongerSide : WithinSquare)(upright, command.size());
  wire::Bitmap pixels =
      Upright(Resized(std::move(canvas.bitmap), turned(size)), canvas.orientation);
  wire::DecodedImage decoded;
  if (tile > 0) {
    pixels = Resized(std::move(pixels), InWholeTiles(size, tile));
    *decoded.mutable_overview() = Resized(pixels, {tile, tile});
  }
  if (command.as_png()) {
    decoded.set_png(EncodePng(pixels));
  } else {
    *decoded.mutable_pixels() = std::move(pixels);
  }
  return decoded;
}

}  // namespace
}  // namespace drover::image

int main(int argc, char** /*argv*/) {
  namespace image = drover::image;
  if (argc > 1) {
    std::cerr << "drover-image " DROVER_VERSION " is run by drover-worker, to decode an image.\n";
    return 2;
  }
  const uint64_t memory = image::AffordableMemory();
  image::EnterSandbox(memory);
  try {
    image::Answer(image::Decode(image::ReadCommand()));
  } catch (const std::bad_alloc&) {
    image::Refuse(
        absl::StrCat("needs more than ", memory >> 20, " MiB of memory to decode; shrink it"));
  }
}
