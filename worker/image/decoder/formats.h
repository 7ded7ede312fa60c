// Each decoder takes a whole file with its format's signature, and refuses one that is damaged. Of
// an animation it returns the first frame.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "worker/image/decoder/canvas.h"

namespace drover::image {

Canvas DecodeGif(std::span<const uint8_t> file);
Canvas DecodeJpeg(std::span<const uint8_t> file);
Canvas DecodePng(std::span<const uint8_t> file);
Canvas DecodeWebp(std::span<const uint8_t> file);

std::string EncodePng(const wire::Bitmap& bitmap);

}  // namespace drover::image
